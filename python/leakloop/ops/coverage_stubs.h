/* Lets an extension that is built with -fsanitize-coverage=trace-pc,trace-cmp load in any process. These
 * definitions are weak and do nothing; under leakloop, the preloaded library's take their place. */

#ifndef LEAKLOOP_COVERAGE_STUBS_H
#define LEAKLOOP_COVERAGE_STUBS_H

#ifdef __clang__
#define LEAKLOOP_UNCOVERED no_sanitize("coverage")
#else
#define LEAKLOOP_UNCOVERED no_sanitize_coverage
#endif

/* Each has a name of its own in the source, because GCC declares the real names with their parameters. */
#define LEAKLOOP_STUB(name)                                                \
  void leakloop_stub_##name(void) __asm__("__sanitizer_cov_trace_" #name); \
  __attribute__((weak, visibility("default"), LEAKLOOP_UNCOVERED)) void leakloop_stub_##name(void) {}

LEAKLOOP_STUB(pc)
LEAKLOOP_STUB(cmp1)
LEAKLOOP_STUB(cmp2)
LEAKLOOP_STUB(cmp4)
LEAKLOOP_STUB(cmp8)
LEAKLOOP_STUB(cmpf)
LEAKLOOP_STUB(cmpd)
LEAKLOOP_STUB(const_cmp1)
LEAKLOOP_STUB(const_cmp2)
LEAKLOOP_STUB(const_cmp4)
LEAKLOOP_STUB(const_cmp8)
LEAKLOOP_STUB(switch)

#endif
