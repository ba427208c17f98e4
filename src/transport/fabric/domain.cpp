#include "transport/fabric/domain.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include "base/backoff.hpp"
#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr std::size_t queue_entries = 2048;

template <class T>
FabricPtr<T> open_object(std::string_view call, const auto& function) {
  T* object = nullptr;
  check_fabric(function(&object), call);
  return FabricPtr<T>(object);
}

}  // namespace

Domain::Shared::Shared(FabricPtr<fi_info> chosen, int contexts) : info(std::move(chosen)) {
  fi_av_attr attributes{};
  attributes.type = FI_AV_TABLE;
  if (contexts > 1) {
    info->domain_attr->threading = FI_THREAD_SAFE;
    info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = contexts;
    info->caps |= FI_NAMED_RX_CTX;
    attributes.rx_ctx_bits = context_bits;
  }
  fabric = open_object<fid_fabric>(
      "fi_fabric", [&](auto out) { return FabricLibrary::get().fabric(info->fabric_attr, out, nullptr); });
  domain = open_object<fid_domain>(
      "fi_domain", [&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
  addresses = open_object<fid_av>(
      "fi_av_open", [&](auto out) { return fi_av_open(domain.get(), &attributes, out, nullptr); });
  if (contexts == 1) return;
  scalable = open_object<fid_ep>(
      "fi_scalable_ep", [&](auto out) { return fi_scalable_ep(domain.get(), info.get(), out, nullptr); });
  check_fabric(fi_scalable_ep_bind(scalable.get(), &addresses->fid, 0), "fi_scalable_ep_bind");
  check_fabric(fi_enable(scalable.get()), "fi_enable");
}

Domain::Domain(FabricPtr<fi_info> info, Share share)
    : shared_(share.first != nullptr ? share.first->shared_
                                     : std::make_shared<const Shared>(std::move(info), share.count)),
      context_(share.index) {
  open_queues();
}

bool Domain::scales(const fi_info& info, int threads) {
  const fi_domain_attr& domain = *info.domain_attr;
  return threads > 1 &&
         std::min(domain.max_ep_tx_ctx, domain.max_ep_rx_ctx) >= static_cast<std::size_t>(threads) &&
         (domain.mr_mode & FI_MR_ENDPOINT) == 0;
}

Endpoint Domain::open_contexts() const {
  fid_ep* whole = shared_->scalable.get();
  Endpoint part{
      open_object<fid_ep>("fi_tx_context",
                          [&](auto out) { return fi_tx_context(whole, context_, nullptr, out, nullptr); }),
      open_object<fid_ep>("fi_rx_context",
                          [&](auto out) { return fi_rx_context(whole, context_, nullptr, out, nullptr); })};
  for (const auto& [context, direction] :
       {std::pair(part.transmit.get(), FI_TRANSMIT), std::pair(part.receive.get(), FI_RECV)}) {
    check_fabric(fi_ep_bind(context, &completions_->fid, direction), "fi_ep_bind");
    check_fabric(fi_enable(context), "fi_enable");
  }
  return part;
}

FabricPtr<fid_cq> Domain::open_queue(fi_wait_obj wait) const {
  fi_cq_attr attributes{};
  attributes.size = queue_entries;
  attributes.format = FI_CQ_FORMAT_DATA;
  attributes.wait_obj = wait;
  fid_cq* queue = nullptr;
  const int result = fi_cq_open(get(), &attributes, &queue, nullptr);
  if (wait == FI_WAIT_NONE) check_fabric(result, "fi_cq_open");
  return FabricPtr<fid_cq>(result == 0 ? queue : nullptr);
}

void Domain::open_queues() {
  FabricPtr<fid_cq> waitable = open_queue(FI_WAIT_FD);
  if (waitable && fi_control(&waitable->fid, FI_GETWAIT, &wait_descriptor_) != 0) wait_descriptor_ = -1;
  // In 1.17's net, fi_trywait does not reset a queue's descriptor, which stays readable after any completion.
  // That of a second queue, which gets none, still watches all the domain's sockets. One timed read resets
  // it.
  const fi_fabric_attr& provider = *info().fabric_attr;
  if (waitable && std::string_view(provider.prov_name) == "net" &&
      provider.prov_version < FI_VERSION(118, 0)) {
    for_waiting_ = std::move(waitable);
    fi_cq_data_entry none{};
    fi_cq_sread(for_waiting_.get(), &none, 1, nullptr, 1);
    completions_ = open_queue(FI_WAIT_NONE);
  } else {
    completions_ = waitable ? std::move(waitable) : open_queue(FI_WAIT_NONE);
  }
}

fi_cq_err_entry Domain::take_failure() const {
  // With room for the field that later versions append.
  struct {
    fi_cq_err_entry entry;
    fi_addr_t spare;
  } failure{};
  return fi_cq_readerr(completions(), &failure.entry, 0) == 1 ? failure.entry : fi_cq_err_entry{};
}

FabricPtr<fid_ep> Domain::open_endpoint() const {
  auto endpoint = open_object<fid_ep>(
      "fi_endpoint", [&](auto out) { return fi_endpoint(get(), shared_->info.get(), out, nullptr); });
  check_fabric(fi_ep_bind(endpoint.get(), &shared_->addresses->fid, 0), "fi_ep_bind");
  check_fabric(fi_ep_bind(endpoint.get(), &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check_fabric(fi_enable(endpoint.get()), "fi_enable");
  return endpoint;
}

std::string Domain::address_of(fid_ep* endpoint) const {
  if (is_scalable()) endpoint = shared_->scalable.get();
  std::string address(255, '\0');
  std::size_t length = address.size();
  check_fabric(fi_getname(&endpoint->fid, address.data(), &length), "fi_getname");
  address.resize(length);
  return address;
}

fi_addr_t Domain::resolve(const std::string& address) const {
  fi_addr_t result = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(shared_->addresses.get(), address.data(), 1, &result, 0, nullptr) != 1)
    return FI_ADDR_NOTAVAIL;
  return is_scalable() ? fi_rx_addr(result, context_, context_bits) : result;
}

Waitable::Watch Domain::prepare_to_sleep(bool expecting) const {
  using namespace std::chrono_literals;
  if (wait_descriptor_ < 0)
    return {.limit = expecting ? backoff::unsignalled.shortest_nap : backoff::unexpected.longest_nap};
  fid* queue = &completions_->fid;
  const bool may_block = for_waiting_ || fi_trywait(shared_->fabric.get(), &queue, 1) == 0;
  return {wait_descriptor_, POLLIN, may_block ? Clock::duration::max() : 0s};
}

}  // namespace sidelane::core
