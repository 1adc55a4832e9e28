# Where OpenCL is not in the usual place: make CPPFLAGS=-I/sdk/include LDFLAGS=-L/sdk/lib

CFLAGS ?= -g
LDLIBS ?= -lOpenCL
SOURCES := main.c $(wildcard runtime/*.c)

repro: $(SOURCES) $(wildcard runtime/*.h)
	$(CC) -std=c11 -Wall -Wextra $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) $(LDLIBS)

.PHONY: clean
clean:
	$(RM) repro repro.exe
