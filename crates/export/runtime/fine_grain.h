// On a device with only coarse-grained SVM, that stands in for fine-grained, and is mapped wherever
// the host touches it. On any other device these functions do nothing.

#ifndef FINE_GRAIN_H
#define FINE_GRAIN_H

#include "repro.h"

// Whether any allocation was made coarse.
extern bool lacks_fine_grain;

// The flags without those that ask for the fine grain, where the context lacks it.
cl_svm_mem_flags offered_svm(cl_context context, cl_svm_mem_flags flags);

// Only one map is open at a time.
void map_svm(cl_context context, cl_map_flags flags, void *start, size_t size);
void unmap_svm(void);

// Gives up where it is lacking.
void need_fine_grain(const char *reason);

#endif
