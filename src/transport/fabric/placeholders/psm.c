// Takes the place of PSM's libraries on a host without their devices; see quick_start.hpp. Every call fails.

#define EXPORTED __attribute__((visibility("default")))
#define FAILS(name) \
  EXPORTED int name(void) { return internal_error; }

enum { internal_error = 8 };

// clang-format off
#ifdef PSM2
EXPORTED const char* psm2_error_get_string(void) { return "this host has no Omni-Path device"; }
FAILS(psm2_am_get_parameters) FAILS(psm2_am_get_source) FAILS(psm2_am_register_handlers_2)
FAILS(psm2_am_reply_short) FAILS(psm2_am_request_short) FAILS(psm2_am_unregister_handlers)
FAILS(psm2_ep_close) FAILS(psm2_ep_connect) FAILS(psm2_ep_disconnect2) FAILS(psm2_ep_epid_lookup2)
FAILS(psm2_ep_num_devunits) FAILS(psm2_ep_open) FAILS(psm2_ep_open_opts_get_defaults)
FAILS(psm2_epaddr_getctxt) FAILS(psm2_epaddr_setctxt) FAILS(psm2_epaddr_to_epid)
FAILS(psm2_error_register_handler) FAILS(psm2_finalize) FAILS(psm2_get_capability_mask) FAILS(psm2_info_query)
FAILS(psm2_init) FAILS(psm2_mq_cancel) FAILS(psm2_mq_fp_msg) FAILS(psm2_mq_improbe2) FAILS(psm2_mq_imrecv)
FAILS(psm2_mq_init) FAILS(psm2_mq_ipeek) FAILS(psm2_mq_ipeek_dequeue_multi) FAILS(psm2_mq_iprobe2)
FAILS(psm2_mq_irecv2) FAILS(psm2_mq_isend2) FAILS(psm2_mq_send2) FAILS(psm2_mq_test2) FAILS(psm2_mq_wait2)
FAILS(psm2_poll)
#else
EXPORTED const char* psm_error_get_string(void) { return "this host has no TrueScale device"; }
FAILS(psm_am_get_parameters) FAILS(psm_am_register_handlers) FAILS(psm_am_reply_short)
FAILS(psm_am_request_short) FAILS(psm_ep_close) FAILS(psm_ep_connect) FAILS(psm_ep_epid_lookup)
FAILS(psm_ep_num_devunits) FAILS(psm_ep_open) FAILS(psm_ep_open_opts_get_defaults) FAILS(psm_epaddr_getctxt)
FAILS(psm_epaddr_setctxt) FAILS(psm_error_register_handler) FAILS(psm_finalize) FAILS(psm_init)
FAILS(psm_mq_cancel) FAILS(psm_mq_finalize) FAILS(psm_mq_init) FAILS(psm_mq_ipeek) FAILS(psm_mq_iprobe)
FAILS(psm_mq_irecv) FAILS(psm_mq_isend) FAILS(psm_mq_send) FAILS(psm_mq_test)
#endif
    // clang-format on
