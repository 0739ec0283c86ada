/// The CUDA driver maps memory where AddressSanitizer would keep a gap.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "protect_shadow_gap=0"; }
