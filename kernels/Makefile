# make [BUILD=DIR]            everything, into one flat folder
# make BUILD=DIR DIR/NAME     one program

BUILD ?= ../target/kernels
OBJ := $(BUILD)/.obj

CFLAGS ?= -O1
override CFLAGS += -std=c11 -Wall -Wextra -Werror -pthread
# Findings then name source lines, by their paths in the repository.
override CFLAGS += -g '-fdebug-prefix-map=$(CURDIR)=kernels'
override CPPFLAGS += -I. -I$(OBJ) -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=300 \
	$(foreach version,1_0 1_1 1_2 2_2,-DCL_USE_DEPRECATED_OPENCL_$(version)_APIS)
LDLIBS := -lOpenCL

PROGRAM_DIRS := cases tests bench
PROGRAMS := $(addprefix $(BUILD)/,$(basename $(notdir $(wildcard $(PROGRAM_DIRS:=/*.c)))))
COMMON := $(patsubst common/%.c,$(OBJ)/%.o,$(wildcard common/*.c))
EMBEDDED := $(patsubst cases/%,$(OBJ)/%.inc,$(wildcard cases/*.cl))
DRIVERS := $(patsubst drivers/%_driver.c,$(BUILD)/lib%.so,$(wildcard drivers/*_driver.c))
LAYERS := $(patsubst drivers/%.c,$(BUILD)/lib%.so,$(wildcard drivers/*_layer.c))
NVML := $(BUILD)/nvml/libnvidia-ml.so.1
HEADERS := $(wildcard common/*.h)

vpath %.c $(PROGRAM_DIRS) common

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(DRIVERS) $(LAYERS) $(NVML)

$(PROGRAMS): $(BUILD)/%: %.c $(OBJ)/libcommon.a $(EMBEDDED) $(HEADERS)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(OBJ)/libcommon.a $(LDLIBS)

$(BUILD)/dlopened: LDLIBS := -ldl

$(DRIVERS): $(BUILD)/lib%.so: drivers/%_driver.c drivers/front.c drivers/front.h Makefile | $(OBJ)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $(filter %.c,$^) -ldl

$(LAYERS): $(BUILD)/lib%.so: drivers/%.c Makefile | $(OBJ)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $<

$(BUILD)/libcard.so: drivers/cards.c drivers/cards.h

$(NVML): drivers/nvml.c drivers/cards.c drivers/cards.h Makefile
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
