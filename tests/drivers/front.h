// A test driver is a few functions in front of a real driver, which does all the other work.
// REAL_DRIVER names that one's library; the default is PoCL's.
//
// Every object of a driver points to one dispatch table. Changing slots of the real driver's
// table therefore spares wrapping any object.
#pragma once

#include <CL/cl_icd.h>

#pragma GCC visibility push(hidden)

// The real driver's table, as it was.
extern cl_icd_dispatch real;

// Each test driver defines this, which is called once.
void change_slots(cl_icd_dispatch *table);

#pragma GCC visibility pop
