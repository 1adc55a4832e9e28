# make [BUILD=DIR]            the cases, and the programs and drivers of ../tests, into one folder
# make BUILD=DIR DIR/NAME     one program

BUILD ?= ../target/kernels
OBJ := $(BUILD)/.obj
DOUBLES := ../tests/drivers

CFLAGS ?= -O1
override CFLAGS += -std=c11 -Wall -Wextra -Werror -pthread
# Findings then name source lines, by their paths in the repository.
override CFLAGS += -g '-fdebug-prefix-map=$(CURDIR)=kernels'
override CPPFLAGS += -I. -I../tests -I$(OBJ) -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=300 \
	$(foreach version,1_0 1_1 1_2 2_2,-DCL_USE_DEPRECATED_OPENCL_$(version)_APIS)
LDLIBS := -lOpenCL

PROGRAM_DIRS := cases ../tests/programs ../tests/bench
PROGRAMS := $(addprefix $(BUILD)/,$(basename $(notdir $(wildcard $(PROGRAM_DIRS:=/*.c)))))
COMMON := $(patsubst common/%.c,$(OBJ)/%.o,$(wildcard common/*.c))
EMBEDDED := $(patsubst cases/%,$(OBJ)/%.inc,$(wildcard cases/*.cl))
DRIVERS := $(patsubst $(DOUBLES)/%_driver.c,$(BUILD)/lib%.so,$(wildcard $(DOUBLES)/*_driver.c))
LAYERS := $(patsubst $(DOUBLES)/%.c,$(BUILD)/lib%.so,$(wildcard $(DOUBLES)/*_layer.c))
NVML := $(BUILD)/nvml/libnvidia-ml.so.1
HEADERS := $(wildcard common/*.h)

vpath %.c $(PROGRAM_DIRS) common

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(DRIVERS) $(LAYERS) $(NVML)

$(PROGRAMS): $(BUILD)/%: %.c $(OBJ)/libcommon.a $(EMBEDDED) $(HEADERS)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(OBJ)/libcommon.a $(LDLIBS)

$(BUILD)/dlopened: LDLIBS := -ldl

$(DRIVERS): $(BUILD)/lib%.so: $(DOUBLES)/%_driver.c $(DOUBLES)/front.c $(DOUBLES)/front.h Makefile | $(OBJ)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $(filter %.c,$^) -ldl

$(LAYERS): $(BUILD)/lib%.so: $(DOUBLES)/%.c Makefile | $(OBJ)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $<

$(BUILD)/libcard.so: $(DOUBLES)/cards.c $(DOUBLES)/cards.h

$(NVML): $(DOUBLES)/nvml.c $(DOUBLES)/cards.c $(DOUBLES)/cards.h Makefile
	mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $(filter %.c,$^)

# An archive, so that a program imports only the OpenCL functions of the parts it uses.
$(OBJ)/libcommon.a: $(COMMON)
	$(RM) $@
	$(AR) rcs $@ $^

$(COMMON): $(OBJ)/%.o: %.c $(HEADERS) Makefile | $(OBJ)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# A terminated array initialiser with the file's exact bytes, so that line numbers hold.
$(EMBEDDED): $(OBJ)/%.inc: cases/% Makefile | $(OBJ)
	{ od -An -v -tx1 $< | sed "s/[0-9a-f][0-9a-f]/'\\\\x&',/g"; echo 0; } > $@

$(OBJ):
	mkdir -p $@

clean:
	$(RM) -r $(PROGRAMS) $(DRIVERS) $(LAYERS) $(dir $(NVML)) $(OBJ)
