// The two functions that the kernels need of libhwy, which would bring the system's C++ library into the
// process. Only Sidelane's shared libraries have this file.
#include <hwy/targets.h>
#include <sys/auxv.h>

namespace hwy {

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

std::int64_t SupportedTargets() {
  std::int64_t targets = HWY_ENABLED_BASELINE;
#if defined(__x86_64__)
#define HAS(feature) (__builtin_cpu_supports(feature) != 0)
  __builtin_cpu_init();
  const bool has_sse4 = HAS("sse4.2") && HAS("aes") && HAS("pclmul");
  const bool has_avx2 = has_sse4 && HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("fma");
  if (HAS("ssse3")) targets |= HWY_SSSE3;
  if (has_sse4) targets |= HWY_SSE4;
  if (has_avx2) targets |= HWY_AVX2;
  if (has_avx2 && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512cd"))
    targets |= HWY_AVX3;
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) != 0) targets |= HWY_SVE;
#endif
  return targets;
}

}  // namespace hwy
