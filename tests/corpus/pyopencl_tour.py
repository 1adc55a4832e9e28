"""A tour of PyOpenCL. Each section returns its result and NumPy's, and gets a digest.

CORPUS_SKIP="coarse_svm image" leaves sections out.
"""

import hashlib
import os
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array
from pyopencl.algorithm import RadixSort
from pyopencl.clrandom import PhiloxGenerator
from pyopencl.scan import InclusiveScanKernel

ADD_SEVEN = "kernel void add_seven(global int *p) { p[get_global_id(0)] += 7; }"
TRANSPOSE = """
kernel void transpose(read_only image2d_t from, write_only image2d_t to, sampler_t sampler)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(to, at, read_imagef(from, sampler, at.yx));
}
"""
APPLY = """
#include "f.h"
kernel void apply(global int *p) { p[get_global_id(0)] = f(p[get_global_id(0)]); }
"""

context = cl.Context([cl.get_platforms()[0].get_devices()[0]])
queue = cl.CommandQueue(context)
host = np.random.RandomState(1).randint(0, 1000, 4096).astype(np.int32)
numbers = cl.array.to_device(queue, host)
add_seven = cl.Program(context, ADD_SEVEN).build().add_seven


def array():
    return (numbers * 3 + numbers).get(), host * 4


def reduction():
    return np.int64(cl.array.sum(numbers).get()), np.int64(host.sum())


def scan():
    kernel = InclusiveScanKernel(context, np.int32, "a+b", neutral="0")
    return kernel(numbers.copy()).get(), np.cumsum(host, dtype=np.int32)


def sort():
    kernel = RadixSort(context, "int *k", key_expr="k[i]", sort_arg_names=["k"])
    (result,), _ = kernel(numbers, key_bits=10)
    return result.get(), np.sort(host)


def random():
    result = PhiloxGenerator(context, seed=1).uniform(queue, 1024, np.int32, a=0, b=1000).get()
    assert result.std() > 100
    return result, result


def image():
    pixels = host.astype(np.float32).reshape(32, 32, 4)
    source = cl.image_from_array(context, pixels, 4)
    target = cl.image_from_array(context, pixels * 0, 4, mode="w")
    sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
    cl.Program(context, TRANSPOSE).build().transpose(queue, (32, 32), None, source, target, sampler)
    result = np.empty_like(pixels)
    cl.enqueue_copy(queue, result, target, origin=(0, 0), region=(32, 32))
    return result, pixels.transpose(1, 0, 2)


def coarse_svm():
    shared = cl.SVM(cl.csvm_empty(context, host.shape, np.int32))
    with shared.map_rw(queue) as mapped:
        mapped[:] = host
    add_seven(queue, host.shape, None, shared)
    with shared.map_ro(queue) as mapped:
        result = mapped.copy()
    queue.finish()
    return result, host + 7


def fine_svm():
    shared = cl.fsvm_empty(context, host.shape, np.int32)
    shared[:] = host
    add_seven(queue, host.shape, None, cl.SVM(shared))
    queue.finish()
    return shared.copy(), host + 7


def host_pointer():
    buffer = cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=host.copy())
    add_seven(queue, (1024,), None, buffer.get_sub_region(4096, 4096))
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, host.shape, np.int32)
    result = mapped.copy()
    mapped.base.release(queue)
    queue.finish()
    expected = host.copy()
    expected[1024:2048] += 7
    return result, expected


def events():
    complete = cl.command_execution_status.COMPLETE
    out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    loose = cl.CommandQueue(context, properties=out_of_order)
    buffer, result = cl.Buffer(context, 0, host.nbytes), np.zeros_like(host)
    gate, called_back = cl.UserEvent(context), threading.Event()

    written = cl.enqueue_copy(loose, buffer, host, wait_for=[gate], is_blocking=False)
    added = add_seven(loose, host.shape, None, buffer, wait_for=[written])
    read = cl.enqueue_copy(loose, result, buffer, wait_for=[added], is_blocking=False)
    read.set_callback(complete, lambda _: called_back.set())
    loose.flush()
    opener = threading.Thread(target=gate.set_status, args=(complete,))
    opener.start()
    opener.join()
    read.wait()
    assert called_back.wait(30)
    return result, host + 7


def link():
    header = cl.Program(context, "int f(int x);")
    parts = [
        cl.Program(context, "int f(int x) { return x * 5; }").compile(),
        cl.Program(context, APPLY).compile(headers=[("f.h", header)]),
    ]
    result = numbers.copy()
    cl.link_program(context, parts).apply(queue, host.shape, None, result.data)
    return result.get(), host * 5


LIBRARY = [array, reduction, scan, sort, random]
API = [image, coarse_svm, fine_svm, host_pointer, events, link]

for section in LIBRARY + API:
    if section.__name__ not in os.environ.get("CORPUS_SKIP", "").split():
        result, expected = section()
        assert np.array_equal(result, expected), section.__name__
        print(section.__name__, hashlib.md5(result.tobytes()).hexdigest()[:16], flush=True)
