# The programs for Windows, built with MinGW.
#
# make [BUILD=DIR]            everything, into one flat folder
# make BUILD=DIR DIR/NAME.exe one program, which may be any case or test program that builds

BUILD ?= ../../target/kernels-windows
KERNELS := ../../kernels
MINGW ?= x86_64-w64-mingw32-
HEADERS ?= /usr/include/CL
# The headers and an import library of OpenCL, laid out as an SDK has them.
SDK := $(BUILD)/sdk
OBJ := $(BUILD)/.obj

COMPILE := $(MINGW)gcc -O1 -std=gnu11 -Wall -Wextra -Werror -static \
	-g '-fdebug-prefix-map=$(abspath $(KERNELS))=kernels' -I$(abspath $(KERNELS)) -I$(abspath ..) \
	-I$(OBJ) -I$(SDK)/include \
	-include posix.h -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=300 \
	$(foreach version,1_0 1_1 1_2 2_2,-DCL_USE_DEPRECATED_OPENCL_$(version)_APIS)

PROGRAMS := two_processes apu_limit private_array maps fates late launcher
LIBRARIES := layered farewell bcryptprimitives
COMMON := $(patsubst %,$(OBJ)/%.o,$(basename $(notdir $(wildcard $(KERNELS)/common/*.c))) children)
EMBEDDED := $(patsubst $(KERNELS)/cases/%,$(OBJ)/%.inc,$(wildcard $(KERNELS)/cases/*.cl))
BASE := $(SDK)/lib/libOpenCL.a $(wildcard *.h $(KERNELS)/common/*.h) Makefile

# This folder comes first, so that its pages.c takes the place of the common one.
vpath %.c . $(KERNELS)/cases ../programs $(KERNELS)/common

.PHONY: all
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS:%=$(BUILD)/%.exe) $(LIBRARIES:%=$(BUILD)/%.dll)

$(BUILD)/%.exe: %.c $(OBJ)/libcommon.a $(EMBEDDED)
	$(COMPILE) -o $@ $(abspath $<) $(OBJ)/libcommon.a -L$(SDK)/lib -lOpenCL -lpthread

$(BUILD)/%.dll: %.c $(BASE)
	$(COMPILE) -shared -o $@ $< -L$(SDK)/lib -lOpenCL

$(OBJ)/libcommon.a: $(COMMON)
	$(RM) $@
	$(MINGW)ar rcs $@ $^

$(OBJ)/%.o: %.c $(BASE)
	$(COMPILE) -c -o $@ $(abspath $<)

$(EMBEDDED): $(OBJ)/%.inc: $(KERNELS)/cases/%
	$(MAKE) -C $(KERNELS) BUILD=$(abspath $(BUILD)) $(abspath $@)

$(SDK)/lib/libOpenCL.a: $(HEADERS)/cl.h
	mkdir -p $(OBJ) $(SDK)/include $(SDK)/lib
	ln -sfn $(HEADERS) $(SDK)/include/CL
	{ echo EXPORTS; grep -o '^cl[A-Z][A-Za-z0-9]*' $<; } > $(OBJ)/OpenCL.def
	$(MINGW)dlltool --dllname OpenCL.dll --input-def $(OBJ)/OpenCL.def --output-lib $@
