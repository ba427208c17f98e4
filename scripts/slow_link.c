/* A link with a delay, for scripts/hosts. Many kernels lack netem, so this makes two tap devices and holds
 * each frame between them. It runs until it is killed.
 *
 *   slow_link MICROSECONDS DEVICE DEVICE */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { most_held = 1024, largest_frame = 66000, second = 1000000000 };

static struct Frame {
  long due;
  int exit;
  ssize_t bytes;
  char data[largest_frame];
} queue[most_held];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * second + time.tv_nsec;
}

/* With offloads, TCP hands over 64 KiB at a time, so the link takes little of the processor. */
static struct pollfd make_tap(const char* name) {
  struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
  for (int i = 0; i < IFNAMSIZ - 1 && name[i] != 0; ++i) request.ifr_name[i] = name[i];
  const int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (tap < 0 || ioctl(tap, TUNSETIFF, &request) != 0 ||
      ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0)
    err(1, "cannot make %s through /dev/net/tun", name);
  return (struct pollfd){.fd = tap, .events = POLLIN};
}

int main(int argc, char** argv) {
  if (argc != 4) errx(2, "needs a number of microseconds and two names");
  const long delay = strtol(argv[1], NULL, 10) * 1000;
  struct pollfd ends[2] = {make_tap(argv[2]), make_tap(argv[3])};
  prctl(PR_SET_TIMERSLACK, 1);
  for (int oldest = 0, held = 0;;) {
    long wait = second;
    for (; held > 0 && (wait = queue[oldest].due - now()) <= 0; --held, wait = second) {
      /* A device that is down drops the frame, as a real link would. */
      (void)!write(queue[oldest].exit, queue[oldest].data, queue[oldest].bytes);
      oldest = held == 1 ? 0 : (oldest + 1) % most_held;
    }
    ppoll(ends, held < most_held ? 2 : 0, &(struct timespec){wait / second, wait % second}, NULL);
    for (int end = 0; end < 2; ++end) {
      for (; ends[end].revents != 0 && held < most_held; ++held) {
        struct Frame* frame = &queue[(oldest + held) % most_held];
        frame->bytes = read(ends[end].fd, frame->data, largest_frame);
        if (frame->bytes <= 0) break;
        frame->due = now() + delay;
        frame->exit = ends[1 - end].fd;
      }
    }
  }
}
