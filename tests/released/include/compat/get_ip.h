/* dpulib's way of finding a DPU: its address is its host's plus a constant. See docs/compat.md. */
#ifndef SIDELANE_COMPAT_GET_IP_H
#define SIDELANE_COMPAT_GET_IP_H

/* NOLINTBEGIN(modernize-*): this header is C. Programs count on it for all of these. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The interface's IPv4 address plus `offset`, or NULL. The text stays valid, and is not to be freed. */
char* offset_addr(char* ifname, int offset);
/* The same with +100 for an `is_host` of 1, -100 for 0, and the address itself for -1. */
char* find_addr(char* ifname, int is_host);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
