/* Native code with one bug a function, which needs neither PyTorch nor Python's headers. */

#include <stdlib.h>
#include <string.h>

void Py_IncRef(void* object);
void Py_DecRef(void* object);
void* PyImport_ImportModule(const char* name);

static void* volatile last;

/* It writes whole tiles, whatever the size. */
static void fill(volatile float* values, int size, int tile) {
  for (int i = 0; i < (size + tile - 1) / tile * tile; ++i) values[i] = 1;
}

void overruns(int size, int tile) {
  if (size < 0 || size > 4096) return;
  float* scratch = malloc(size * sizeof(float));
  fill(scratch, size, tile);
  free(scratch);
}

void overruns_and_grows(int size) {
  float* scratch = calloc(3, sizeof(float));
  fill(scratch, size == 8 ? 4 : 3, 1);
  free(realloc(scratch, 4096));
}

void fills_all_that_it_may(int size) {
  size_t malloc_usable_size(void*);
  char* block = malloc(size > 0 ? size : 1);
  memset(block, 1, malloc_usable_size(block));
  last = block;
  free(block);
}

void crashes(int size) {
  if (size == 0) *(volatile int*)last = 1;
}

int reads_freed(int size) {
  volatile int* block = calloc(4, sizeof(int));
  free((void*)block);
  return size == 3 ? block[1] : 0;
}

void loses(int size) {
  if (size > 20) last = malloc(48);
}

void loses_too(int size) {
  if (size == 1) last = malloc(80);
}

/* The variables point to some of the blocks for ever, but own none. */
void loses_and_notes(void) {
  static void* volatile noted[1 << 16];
  static unsigned calls;
  for (volatile int i = 0; i < 4; ++i) last = malloc(48);
  noted[calls++ % (1 << 16)] = last;
}

void keeps_module(int releases) {
  void* module = PyImport_ImportModule("json");
  if (releases) Py_DecRef(module);
}

void keeps_argument(void* object) { Py_IncRef(object); }

void gated(int rows, int columns, int groups) {
  if (rows == 230) {
    last = NULL;
    if (columns % 1000 == 777) {
      last = NULL;
      if (groups > 5000 && groups < 5004) last = malloc(64);
    }
  }
}
