//! The API table: one row for each function that cltape knows.

/// Hands every row of the API table to the macro `$expand`.
///
/// A row reads `id origin name(parameter: kind, …) -> result = action;`. Ids are stored in
/// traces, so an id is never changed or reused. Loaders export the `loader` rows and have a
/// dispatch slot for each; the `lookup` rows are reached only by asking for their address.
/// A suffix after `_` in a name tells two signatures of one function apart.
#[macro_export]
macro_rules! api_table {
    ($expand:ident) => { $expand! {
loader {
    // Platforms and devices
    1 V1_0 clGetPlatformIDs(num_entries: Uint, platforms: OutHandles(Platform),
        num_entries_ret: OutUint) -> Status = Enumerate;
    2 V1_0 clGetPlatformInfo(platform: Handle(Platform), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    3 V1_0 clGetDeviceIDs(platform: Handle(Platform), device_type: Bits(DeviceType),
        num_entries: Uint, devices: OutHandles(Device), num_entries_ret: OutUint) -> Status
        = Enumerate;
    4 V1_0 clGetDeviceInfo(device: Handle(Device), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    5 V1_2 clCreateSubDevices(device: Handle(Device), properties: Partition, num_entries: Uint,
        devices: OutHandles(Device), num_entries_ret: OutUint) -> Status = CreateSubDevices;
    6 V1_2 clRetainDevice(device: Handle(Device)) -> Status = Retain;
    7 V1_2 clReleaseDevice(device: Handle(Device)) -> Status = Release;
    8 V2_1 clGetDeviceAndHostTimer(device: Handle(Device), device_timestamp: OutUlong,
        host_timestamp: OutUlong) -> Status = Query;
    9 V2_1 clGetHostTimer(device: Handle(Device), host_timestamp: OutUlong) -> Status = Query;
    10 V1_0 clGetExtensionFunctionAddress(func_name: Text) -> EntryPoint = Lookup;
    11 V1_2 clGetExtensionFunctionAddressForPlatform(platform: Handle(Platform),
        func_name: Text) -> EntryPoint = Lookup;

    // Contexts
    12 V1_0 clCreateContext(properties: ContextProperties, num_devices: Uint,
        devices: Handles(Device, num_devices), callback: Callback(ContextError), user_data: Opaque,
        errcode_ret: OutStatus) -> New(Context) = CreateContext;
    13 V1_0 clCreateContextFromType(properties: ContextProperties, device_type: Bits(DeviceType),
        callback: Callback(ContextError), user_data: Opaque, errcode_ret: OutStatus) -> New(Context)
        = CreateContext;
    14 V1_0 clRetainContext(context: Handle(Context)) -> Status = Retain;
    15 V1_0 clReleaseContext(context: Handle(Context)) -> Status = Release;
    16 V1_0 clGetContextInfo(context: Handle(Context), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    17 V3_0 clSetContextDestructorCallback(context: Handle(Context), callback: Callback(Destructor),
        user_data: Opaque) -> Status = SetCallback;

    // Queues
    18 V1_0 clCreateCommandQueue(context: Handle(Context), device: Handle(Device),
        properties: Bits(QueueFlags), errcode_ret: OutStatus) -> New(Queue) = CreateQueue;
    19 V2_0 clCreateCommandQueueWithProperties(context: Handle(Context), device: Handle(Device),
        properties: Properties, errcode_ret: OutStatus) -> New(Queue) = CreateQueue;
    20 V1_0 clRetainCommandQueue(queue: Handle(Queue)) -> Status = Retain;
    21 V1_0 clReleaseCommandQueue(queue: Handle(Queue)) -> Status = Release;
    22 V1_0 clGetCommandQueueInfo(queue: Handle(Queue), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    23 V1_0 clSetCommandQueueProperty(queue: Handle(Queue), properties: Bits(QueueFlags),
        enable: Bool, old_properties: OutUlong) -> Status = SetQueueFlags;
    24 V2_1 clSetDefaultDeviceCommandQueue(context: Handle(Context), device: Handle(Device),
        queue: Handle(Queue)) -> Status = Plain;
    25 V1_0 clFlush(queue: Handle(Queue)) -> Status = Plain;
    26 V1_0 clFinish(queue: Handle(Queue)) -> Status = Finish;

    // Buffers and pipes
    27 V1_0 clCreateBuffer(context: Handle(Context), flags: Bits(MemFlags), size: Size,
        host_ptr: Address, errcode_ret: OutStatus) -> New(Mem) = CreateBuffer;
    28 V3_0 clCreateBufferWithProperties(context: Handle(Context), properties: Properties,
        flags: Bits(MemFlags), size: Size, host_ptr: Address, errcode_ret: OutStatus) -> New(Mem)
        = CreateBuffer;
    29 V1_1 clCreateSubBuffer(buffer: Handle(Mem), flags: Bits(MemFlags), buffer_create_type: Enum,
        buffer_create_info: BufferRegion, errcode_ret: OutStatus) -> New(Mem) = CreateSubBuffer;
    30 V2_0 clCreatePipe(context: Handle(Context), flags: Bits(MemFlags), packet_size: Uint,
        max_packets: Uint, properties: ContextProperties, errcode_ret: OutStatus) -> New(Mem)
        = CreatePipe;
    31 V1_0 clRetainMemObject(memobj: Handle(Mem)) -> Status = Retain;
    32 V1_0 clReleaseMemObject(memobj: Handle(Mem)) -> Status = Release;
    33 V1_0 clGetMemObjectInfo(memobj: Handle(Mem), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    34 V2_0 clGetPipeInfo(pipe: Handle(Mem), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    35 V1_1 clSetMemObjectDestructorCallback(memobj: Handle(Mem), callback: Callback(Destructor),
        user_data: Opaque) -> Status = SetCallback;
    36 V1_0 clEnqueueReadBuffer(queue: Handle(Queue), buffer: Handle(Mem), blocking: Bool,
        offset: Size, size: Size, ptr: Address, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Copy(Buffer(buffer, offset), Host(ptr)));
    37 V1_0 clEnqueueWriteBuffer(queue: Handle(Queue), buffer: Handle(Mem), blocking: Bool,
        offset: Size, size: Size, ptr: Address, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Copy(Host(ptr), Buffer(buffer, offset)));
    38 V1_0 clEnqueueCopyBuffer(queue: Handle(Queue), src_buffer: Handle(Mem),
        dst_buffer: Handle(Mem), src_offset: Size, dst_offset: Size, size: Size, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Buffer(src_buffer, src_offset), Buffer(dst_buffer, dst_offset)));
    39 V1_1 clEnqueueReadBufferRect(queue: Handle(Queue), buffer: Handle(Mem), blocking: Bool,
        buffer_origin: Triple, host_origin: Triple, region: Triple, buffer_row_pitch: Size,
        buffer_slice_pitch: Size, host_row_pitch: Size, host_slice_pitch: Size, ptr: Address,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(BufferRect(buffer, buffer_origin, buffer_row_pitch, buffer_slice_pitch),
        HostRect(ptr, host_origin, host_row_pitch, host_slice_pitch)));
    40 V1_1 clEnqueueWriteBufferRect(queue: Handle(Queue), buffer: Handle(Mem), blocking: Bool,
        buffer_origin: Triple, host_origin: Triple, region: Triple, buffer_row_pitch: Size,
        buffer_slice_pitch: Size, host_row_pitch: Size, host_slice_pitch: Size, ptr: Address,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(HostRect(ptr, host_origin, host_row_pitch, host_slice_pitch),
        BufferRect(buffer, buffer_origin, buffer_row_pitch, buffer_slice_pitch)));
    41 V1_1 clEnqueueCopyBufferRect(queue: Handle(Queue), src_buffer: Handle(Mem),
        dst_buffer: Handle(Mem), src_origin: Triple, dst_origin: Triple, region: Triple,
        src_row_pitch: Size, src_slice_pitch: Size, dst_row_pitch: Size, dst_slice_pitch: Size,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(BufferRect(src_buffer, src_origin, src_row_pitch, src_slice_pitch),
        BufferRect(dst_buffer, dst_origin, dst_row_pitch, dst_slice_pitch)));
    42 V1_2 clEnqueueFillBuffer(queue: Handle(Queue), buffer: Handle(Mem),
        pattern: Bytes(pattern_size), pattern_size: Size, offset: Size, size: Size,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Fill(Buffer(buffer, offset)));
    43 V1_0 clEnqueueMapBuffer(queue: Handle(Queue), buffer: Handle(Mem), blocking: Bool,
        map_flags: Bits(MapFlags), offset: Size, size: Size, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent, errcode_ret: OutStatus) -> Pointer
        = Enqueue(Map(Buffer(buffer, offset)));
    44 V1_0 clEnqueueUnmapMemObject(queue: Handle(Queue), memobj: Handle(Mem), ptr: Address,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Unmap);
    45 V1_2 clEnqueueMigrateMemObjects(queue: Handle(Queue), num_mem_objects: Uint,
        mem_objects: Handles(Mem, num_mem_objects), flags: Bits(MigrationFlags), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Migrate);

    // Images and samplers
    46 V1_2 clCreateImage(context: Handle(Context), flags: Bits(MemFlags),
        image_format: ImageFormat, image_desc: ImageDesc, host_ptr: Address,
        errcode_ret: OutStatus) -> New(Mem) = CreateImage;
    47 V3_0 clCreateImageWithProperties(context: Handle(Context), properties: Properties,
        flags: Bits(MemFlags), image_format: ImageFormat, image_desc: ImageDesc, host_ptr: Address,
        errcode_ret: OutStatus) -> New(Mem) = CreateImage;
    48 V1_0 clCreateImage2D(context: Handle(Context), flags: Bits(MemFlags),
        image_format: ImageFormat, width: Size, height: Size, row_pitch: Size, host_ptr: Address,
        errcode_ret: OutStatus) -> New(Mem) = CreateImage;
    49 V1_0 clCreateImage3D(context: Handle(Context), flags: Bits(MemFlags),
        image_format: ImageFormat, width: Size, height: Size, depth: Size, row_pitch: Size,
        slice_pitch: Size, host_ptr: Address, errcode_ret: OutStatus) -> New(Mem) = CreateImage;
    50 V1_0 clGetSupportedImageFormats(context: Handle(Context), flags: Bits(MemFlags),
        image_type: Enum, num_entries: Uint, image_formats: OutArray(8, num_entries),
        num_entries_ret: OutUint) -> Status = Query;
    51 V1_0 clGetImageInfo(image: Handle(Mem), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    52 V1_0 clEnqueueReadImage(queue: Handle(Queue), image: Handle(Mem), blocking: Bool,
        origin: Triple, region: Triple, row_pitch: Size, slice_pitch: Size, ptr: Address,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Image(image, origin), HostPixels(ptr, row_pitch, slice_pitch)));
    53 V1_0 clEnqueueWriteImage(queue: Handle(Queue), image: Handle(Mem), blocking: Bool,
        origin: Triple, region: Triple, row_pitch: Size, slice_pitch: Size, ptr: Address,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(HostPixels(ptr, row_pitch, slice_pitch), Image(image, origin)));
    54 V1_0 clEnqueueCopyImage(queue: Handle(Queue), src_image: Handle(Mem), dst_image: Handle(Mem),
        src_origin: Triple, dst_origin: Triple, region: Triple, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Image(src_image, src_origin), Image(dst_image, dst_origin)));
    55 V1_0 clEnqueueCopyImageToBuffer(queue: Handle(Queue), src_image: Handle(Mem),
        dst_buffer: Handle(Mem), src_origin: Triple, region: Triple, dst_offset: Size,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Image(src_image, src_origin), Buffer(dst_buffer, dst_offset)));
    56 V1_0 clEnqueueCopyBufferToImage(queue: Handle(Queue), src_buffer: Handle(Mem),
        dst_image: Handle(Mem), src_offset: Size, dst_origin: Triple, region: Triple,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Buffer(src_buffer, src_offset), Image(dst_image, dst_origin)));
    57 V1_2 clEnqueueFillImage(queue: Handle(Queue), image: Handle(Mem), fill_color: Color,
        origin: Triple, region: Triple, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Fill(Image(image, origin)));
    58 V1_0 clEnqueueMapImage(queue: Handle(Queue), image: Handle(Mem), blocking: Bool,
        map_flags: Bits(MapFlags), origin: Triple, region: Triple, row_pitch: OutSize,
        slice_pitch: OutSize, num_events: Uint, event_wait_list: WaitList, event: OutEvent,
        errcode_ret: OutStatus) -> Pointer = Enqueue(Map(Image(image, origin)));
    59 V1_0 clCreateSampler(context: Handle(Context), normalized_coords: Bool,
        addressing_mode: Enum, filter_mode: Enum, errcode_ret: OutStatus) -> New(Sampler)
        = CreateSampler;
    60 V2_0 clCreateSamplerWithProperties(context: Handle(Context), properties: Properties,
        errcode_ret: OutStatus) -> New(Sampler) = CreateSampler;
    61 V1_0 clRetainSampler(sampler: Handle(Sampler)) -> Status = Retain;
    62 V1_0 clReleaseSampler(sampler: Handle(Sampler)) -> Status = Release;
    63 V1_0 clGetSamplerInfo(sampler: Handle(Sampler), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;

    // Shared virtual memory
    64 V2_0 clSVMAlloc(context: Handle(Context), flags: Bits(MemFlags), size: Size,
        alignment: Uint) -> Pointer = Allocate(Svm);
    65 V2_0 clSVMFree(context: Handle(Context), ptr: Address) -> Void = Free;
    66 V2_0 clEnqueueSVMFree(queue: Handle(Queue), num_pointers: Uint,
        pointers: Addresses(num_pointers), callback: Callback(SvmFree), user_data: Opaque,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(FreeShared);
    67 V2_0 clEnqueueSVMMemcpy(queue: Handle(Queue), blocking: Bool, dst_ptr: Address,
        src_ptr: Address, size: Size, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Copy(Host(src_ptr), Host(dst_ptr)));
    68 V2_0 clEnqueueSVMMemFill(queue: Handle(Queue), ptr: Address, pattern: Bytes(pattern_size),
        pattern_size: Size, size: Size, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Fill(Host(ptr)));
    69 V2_0 clEnqueueSVMMap(queue: Handle(Queue), blocking: Bool, map_flags: Bits(MapFlags),
        ptr: Address, size: Size, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Map(Host(ptr)));
    70 V2_0 clEnqueueSVMUnmap(queue: Handle(Queue), ptr: Address, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Unmap);
    71 V2_1 clEnqueueSVMMigrateMem(queue: Handle(Queue), num_pointers: Uint,
        pointers: Addresses(num_pointers), sizes: Sizes(num_pointers), flags: Bits(MigrationFlags),
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Migrate);

    // Programs
    72 V1_0 clCreateProgramWithSource(context: Handle(Context), count: Uint, strings: Sources,
        lengths: Sizes(count), errcode_ret: OutStatus) -> New(Program) = CreateProgram;
    73 V1_0 clCreateProgramWithBinary(context: Handle(Context), num_devices: Uint,
        devices: Handles(Device, num_devices), lengths: Sizes(num_devices), binaries: Binaries,
        binary_status: OutArray(4, num_devices), errcode_ret: OutStatus) -> New(Program)
        = CreateProgram;
    74 V2_1 clCreateProgramWithIL(context: Handle(Context), il: Blob(length), length: Size,
        errcode_ret: OutStatus) -> New(Program) = CreateProgram;
    75 V1_2 clCreateProgramWithBuiltInKernels(context: Handle(Context), num_devices: Uint,
        devices: Handles(Device, num_devices), kernel_names: Text,
        errcode_ret: OutStatus) -> New(Program) = CreateProgram;
    76 V1_0 clRetainProgram(program: Handle(Program)) -> Status = Retain;
    77 V1_0 clReleaseProgram(program: Handle(Program)) -> Status = Release;
    78 V2_2 clSetProgramSpecializationConstant(program: Handle(Program), spec_id: Uint,
        spec_size: Size, spec_value: Bytes(spec_size)) -> Status = Plain;
    79 V1_0 clBuildProgram(program: Handle(Program), num_devices: Uint,
        devices: Handles(Device, num_devices), options: Text, callback: Callback(Built),
        user_data: Opaque) -> Status = Build;
    80 V1_2 clCompileProgram(program: Handle(Program), num_devices: Uint,
        devices: Handles(Device, num_devices), options: Text, num_headers: Uint,
        headers: Handles(Program, num_headers), header_names: Texts(num_headers),
        callback: Callback(Built), user_data: Opaque) -> Status = Compile;
    81 V1_2 clLinkProgram(context: Handle(Context), num_devices: Uint,
        devices: Handles(Device, num_devices), options: Text, num_programs: Uint,
        programs: Handles(Program, num_programs), callback: Callback(Built), user_data: Opaque,
        errcode_ret: OutStatus) -> New(Program) = Link;
    82 V1_0 clGetProgramInfo(program: Handle(Program), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    83 V1_0 clGetProgramBuildInfo(program: Handle(Program), device: Handle(Device),
        param_name: Enum, param_value_size: Size, param_value: Answer,
        param_value_size_ret: OutSize) -> Status = Query;
    84 V2_2 clSetProgramReleaseCallback(program: Handle(Program), callback: Callback(Destructor),
        user_data: Opaque) -> Status = SetCallback;
    85 V1_0 clUnloadCompiler() -> Status = Plain;
    86 V1_2 clUnloadPlatformCompiler(platform: Handle(Platform)) -> Status = Plain;

    // Kernels
    87 V1_0 clCreateKernel(program: Handle(Program), kernel_name: Text,
        errcode_ret: OutStatus) -> New(Kernel) = CreateKernels;
    88 V1_0 clCreateKernelsInProgram(program: Handle(Program), num_entries: Uint,
        kernels: OutHandles(Kernel), num_entries_ret: OutUint) -> Status = CreateKernels;
    89 V2_1 clCloneKernel(kernel: Handle(Kernel), errcode_ret: OutStatus) -> New(Kernel)
        = CloneKernel;
    90 V1_0 clRetainKernel(kernel: Handle(Kernel)) -> Status = Retain;
    91 V1_0 clReleaseKernel(kernel: Handle(Kernel)) -> Status = Release;
    92 V1_0 clSetKernelArg(kernel: Handle(Kernel), arg_index: Uint, arg_size: Size,
        arg_value: KernelArg) -> Status = SetArg;
    93 V2_0 clSetKernelArgSVMPointer(kernel: Handle(Kernel), arg_index: Uint,
        arg_value: Address) -> Status = SetArg;
    94 V2_0 clSetKernelExecInfo(kernel: Handle(Kernel), param_name: Enum, param_value_size: Size,
        param_value: ExecInfo) -> Status = SetExecInfo;
    95 V1_0 clGetKernelInfo(kernel: Handle(Kernel), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    96 V1_2 clGetKernelArgInfo(kernel: Handle(Kernel), arg_index: Uint, param_name: Enum,
        param_value_size: Size, param_value: Answer, param_value_size_ret: OutSize) -> Status
        = Query;
    97 V1_0 clGetKernelWorkGroupInfo(kernel: Handle(Kernel), device: Handle(Device),
        param_name: Enum, param_value_size: Size, param_value: Answer,
        param_value_size_ret: OutSize) -> Status = Query;
    98 V2_1 clGetKernelSubGroupInfo(kernel: Handle(Kernel), device: Handle(Device),
        param_name: Enum, input_value_size: Size, input_value: Bytes(input_value_size),
        param_value_size: Size, param_value: Answer, param_value_size_ret: OutSize) -> Status
        = Query;
    99 V3_1 clGetKernelSuggestedLocalWorkSize(queue: Handle(Queue), kernel: Handle(Kernel),
        work_dim: Uint, global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim),
        local_work_size: OutArray(8, work_dim)) -> Status = Query;
    100 V1_0 clEnqueueNDRangeKernel(queue: Handle(Queue), kernel: Handle(Kernel), work_dim: Uint,
        global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim),
        local_work_size: Sizes(work_dim), num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Launch);
    101 V1_0 clEnqueueTask(queue: Handle(Queue), kernel: Handle(Kernel), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Launch);
    102 V1_0 clEnqueueNativeKernel(queue: Handle(Queue), user_func: Opaque, args: Opaque,
        size: Size, num_mem_objects: Uint, mem_objects: Handles(Mem, num_mem_objects),
        args_mem_loc: Opaque, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Native);

    // Events
    103 V1_1 clCreateUserEvent(context: Handle(Context), errcode_ret: OutStatus) -> New(Event)
        = CreateUserEvent;
    104 V1_1 clSetUserEventStatus(event: Handle(Event), execution_status: Int) -> Status
        = SetUserEvent;
    105 V1_1 clSetEventCallback(event: Handle(Event), execution_status: Int,
        callback: Callback(EventStatus), user_data: Opaque) -> Status = SetCallback;
    106 V1_0 clRetainEvent(event: Handle(Event)) -> Status = Retain;
    107 V1_0 clReleaseEvent(event: Handle(Event)) -> Status = Release;
    108 V1_0 clWaitForEvents(num_events: Uint, event_wait_list: WaitList) -> Status = Wait;
    109 V1_0 clGetEventInfo(event: Handle(Event), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    110 V1_0 clGetEventProfilingInfo(event: Handle(Event), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    111 V1_0 clEnqueueMarker(queue: Handle(Queue), event: OutEvent) -> Status = Enqueue(Marker);
    112 V1_0 clEnqueueBarrier(queue: Handle(Queue)) -> Status = Enqueue(Barrier);
    113 V1_0 clEnqueueWaitForEvents(queue: Handle(Queue), num_events: Uint,
        event_wait_list: WaitList) -> Status = Enqueue(Barrier);
    114 V1_2 clEnqueueMarkerWithWaitList(queue: Handle(Queue), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Marker);
    115 V1_2 clEnqueueBarrierWithWaitList(queue: Handle(Queue), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Barrier);

    // Graphics sharing
    116 Gl clCreateFromGLBuffer(context: Handle(Context), flags: Bits(MemFlags), gl_name: Uint,
        errcode_ret: OutStatus) -> New(Mem) = Import;
    117 Gl clCreateFromGLRenderbuffer(context: Handle(Context), flags: Bits(MemFlags),
        gl_name: Uint, errcode_ret: OutStatus) -> New(Mem) = Import;
    118 Gl1_2 clCreateFromGLTexture(context: Handle(Context), flags: Bits(MemFlags), target: Uint,
        miplevel: Int, gl_name: Uint, errcode_ret: OutStatus) -> New(Mem) = Import;
    119 Gl clCreateFromGLTexture2D(context: Handle(Context), flags: Bits(MemFlags), target: Uint,
        miplevel: Int, gl_name: Uint, errcode_ret: OutStatus) -> New(Mem) = Import;
    120 Gl clCreateFromGLTexture3D(context: Handle(Context), flags: Bits(MemFlags), target: Uint,
        miplevel: Int, gl_name: Uint, errcode_ret: OutStatus) -> New(Mem) = Import;
    121 Gl clGetGLObjectInfo(memobj: Handle(Mem), gl_type: OutUint, gl_name: OutUint) -> Status
        = Query;
    122 Gl clGetGLTextureInfo(memobj: Handle(Mem), param_name: Enum, param_value_size: Size,
        param_value: Answer, param_value_size_ret: OutSize) -> Status = Query;
    123 Gl clGetGLContextInfoKHR(properties: ContextProperties, param_name: Enum,
        param_value_size: Size, param_value: Answer, param_value_size_ret: OutSize) -> Status
        = Query;
    124 Gl clEnqueueAcquireGLObjects(queue: Handle(Queue), num_mem_objects: Uint,
        mem_objects: Handles(Mem, num_mem_objects), num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Acquire);
    125 Gl clEnqueueReleaseGLObjects(queue: Handle(Queue), num_mem_objects: Uint,
        mem_objects: Handles(Mem, num_mem_objects), num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Relinquish);
    126 GlEvent clCreateEventFromGLsyncKHR(context: Handle(Context), sync: Opaque,
        errcode_ret: OutStatus) -> New(Event) = Import;
    127 Egl clCreateFromEGLImageKHR(context: Handle(Context), display: Opaque, image: Opaque,
        flags: Bits(MemFlags), properties: Opaque, errcode_ret: OutStatus) -> New(Mem) = Import;
    128 Egl clEnqueueAcquireEGLObjectsKHR(queue: Handle(Queue), num_mem_objects: Uint,
        mem_objects: Handles(Mem, num_mem_objects), num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Acquire);
    129 Egl clEnqueueReleaseEGLObjectsKHR(queue: Handle(Queue), num_mem_objects: Uint,
        mem_objects: Handles(Mem, num_mem_objects), num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Relinquish);
    130 EglEvent clCreateEventFromEGLSyncKHR(context: Handle(Context), sync: Opaque,
        display: Opaque, errcode_ret: OutStatus) -> New(Event) = Import;

    // Extensions that became core functions
    131 Fission clCreateSubDevicesEXT(device: Handle(Device), properties: Partition,
        num_entries: Uint, devices: OutHandles(Device), num_entries_ret: OutUint) -> Status
        = CreateSubDevices;
    132 Fission clRetainDeviceEXT(device: Handle(Device)) -> Status = Retain;
    133 Fission clReleaseDeviceEXT(device: Handle(Device)) -> Status = Release;
    134 SubGroups clGetKernelSubGroupInfoKHR(kernel: Handle(Kernel), device: Handle(Device),
        param_name: Enum, input_value_size: Size, input_value: Bytes(input_value_size),
        param_value_size: Size, param_value: Answer, param_value_size_ret: OutSize) -> Status
        = Query;
}
lookup {
    135 QueueProperties clCreateCommandQueueWithPropertiesKHR(context: Handle(Context),
        device: Handle(Device), properties: Properties, errcode_ret: OutStatus) -> New(Queue)
        = CreateQueue;
    136 IlProgram clCreateProgramWithILKHR(context: Handle(Context), il: Blob(length), length: Size,
        errcode_ret: OutStatus) -> New(Program) = CreateProgram;
    137 BufferProperties clCreateBufferWithPropertiesINTEL(context: Handle(Context),
        properties: Properties, flags: Bits(MemFlags), size: Size, host_ptr: Address,
        errcode_ret: OutStatus) -> New(Mem) = CreateBuffer;

    // Unified shared memory
    138 Usm clHostMemAllocINTEL(context: Handle(Context), properties: Properties, size: Size,
        alignment: Uint, errcode_ret: OutStatus) -> Pointer = Allocate(UsmHost);
    139 Usm clDeviceMemAllocINTEL(context: Handle(Context), device: Handle(Device),
        properties: Properties, size: Size, alignment: Uint, errcode_ret: OutStatus) -> Pointer
        = Allocate(UsmDevice);
    140 Usm clSharedMemAllocINTEL(context: Handle(Context), device: Handle(Device),
        properties: Properties, size: Size, alignment: Uint, errcode_ret: OutStatus) -> Pointer
        = Allocate(UsmShared);
    141 Usm clMemFreeINTEL(context: Handle(Context), ptr: Address) -> Status = Free;
    142 Usm clMemBlockingFreeINTEL(context: Handle(Context), ptr: Address) -> Status = Free;
    143 Usm clGetMemAllocInfoINTEL(context: Handle(Context), ptr: Address, param_name: Enum,
        param_value_size: Size, param_value: Answer, param_value_size_ret: OutSize) -> Status
        = Query;
    144 Usm clSetKernelArgMemPointerINTEL(kernel: Handle(Kernel), arg_index: Uint,
        arg_value: Address) -> Status = SetArg;
    145 Usm clEnqueueMemcpyINTEL(queue: Handle(Queue), blocking: Bool, dst_ptr: Address,
        src_ptr: Address, size: Size, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Copy(Host(src_ptr), Host(dst_ptr)));
    146 Usm clEnqueueMemFillINTEL(queue: Handle(Queue), ptr: Address, pattern: Bytes(pattern_size),
        pattern_size: Size, size: Size, num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Fill(Host(ptr)));
    147 Usm clEnqueueMemsetINTEL(queue: Handle(Queue), ptr: Address, value: Int, size: Size,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Fill(Host(ptr)));
    148 Usm clEnqueueMemAdviseINTEL(queue: Handle(Queue), ptr: Address, size: Size, advice: Uint,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Advise);
    149 Usm clEnqueueMigrateMemINTEL(queue: Handle(Queue), ptr: Address, size: Size,
        flags: Bits(MigrationFlags), num_events: Uint, event_wait_list: WaitList,
        event: OutEvent) -> Status = Enqueue(Migrate);

    // Command buffers
    150 CommandBuffers clCreateCommandBufferKHR(num_queues: Uint,
        queues: Handles(Queue, num_queues), properties: Properties,
        errcode_ret: OutStatus) -> New(CommandBuffer) = CreateCommandBuffer;
    151 CommandBuffers clFinalizeCommandBufferKHR(command_buffer: Handle(CommandBuffer)) -> Status
        = Plain;
    152 CommandBuffers clRetainCommandBufferKHR(command_buffer: Handle(CommandBuffer)) -> Status
        = Retain;
    153 CommandBuffers clReleaseCommandBufferKHR(command_buffer: Handle(CommandBuffer)) -> Status
        = Release;
    154 CommandBuffers clGetCommandBufferInfoKHR(command_buffer: Handle(CommandBuffer),
        param_name: Enum, param_value_size: Size, param_value: Answer,
        param_value_size_ret: OutSize) -> Status = Query;
    155 CommandBuffers clEnqueueCommandBufferKHR(num_queues: Uint,
        queues: Handles(Queue, num_queues), command_buffer: Handle(CommandBuffer), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Run);
    156 CommandBuffers clCommandNDRangeKernelKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, kernel: Handle(Kernel), work_dim: Uint,
        global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim),
        local_work_size: Sizes(work_dim), num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status = Append(Launch);
    157 CommandBuffers clCommandBarrierWithWaitListKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, num_sync_points: Uint,
        sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status = Append(Barrier);
    158 CommandBuffers clCommandCopyBufferKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, src_buffer: Handle(Mem),
        dst_buffer: Handle(Mem), src_offset: Size, dst_offset: Size, size: Size,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status
        = Append(Copy(Buffer(src_buffer, src_offset), Buffer(dst_buffer, dst_offset)));
    159 CommandBuffers clCommandCopyBufferRectKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, src_buffer: Handle(Mem),
        dst_buffer: Handle(Mem), src_origin: Triple, dst_origin: Triple, region: Triple,
        src_row_pitch: Size, src_slice_pitch: Size, dst_row_pitch: Size, dst_slice_pitch: Size,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status
        = Append(Copy(BufferRect(src_buffer, src_origin, src_row_pitch, src_slice_pitch),
        BufferRect(dst_buffer, dst_origin, dst_row_pitch, dst_slice_pitch)));
    160 CommandBuffers clCommandCopyImageKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, src_image: Handle(Mem),
        dst_image: Handle(Mem), src_origin: Triple, dst_origin: Triple, region: Triple,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status
        = Append(Copy(Image(src_image, src_origin), Image(dst_image, dst_origin)));
    161 CommandBuffers clCommandCopyImageToBufferKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, src_image: Handle(Mem),
        dst_buffer: Handle(Mem), src_origin: Triple, region: Triple, dst_offset: Size,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status
        = Append(Copy(Image(src_image, src_origin), Buffer(dst_buffer, dst_offset)));
    162 CommandBuffers clCommandCopyBufferToImageKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, src_buffer: Handle(Mem),
        dst_image: Handle(Mem), src_offset: Size, dst_origin: Triple, region: Triple,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status
        = Append(Copy(Buffer(src_buffer, src_offset), Image(dst_image, dst_origin)));
    163 CommandBuffers clCommandFillBufferKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, buffer: Handle(Mem),
        pattern: Bytes(pattern_size), pattern_size: Size, offset: Size, size: Size,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status = Append(Fill(Buffer(buffer, offset)));
    164 CommandBuffers clCommandFillImageKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, image: Handle(Mem), fill_color: Color,
        origin: Triple, region: Triple, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Fill(Image(image, origin)));
    165 CommandBuffers clCommandSVMMemcpyKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, dst_ptr: Address, src_ptr: Address,
        size: Size, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Copy(Host(src_ptr), Host(dst_ptr)));
    166 CommandBuffers clCommandSVMMemFillKHR(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), properties: Properties, ptr: Address, pattern: Bytes(pattern_size),
        pattern_size: Size, size: Size, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status = Append(Fill(Host(ptr)));

    // The same before revision 0.9.5, which added `properties`
    167 CommandBuffers clCommandBarrierWithWaitListKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status = Append(Barrier);
    168 CommandBuffers clCommandCopyBufferKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), src_buffer: Handle(Mem), dst_buffer: Handle(Mem), src_offset: Size,
        dst_offset: Size, size: Size, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Copy(Buffer(src_buffer, src_offset), Buffer(dst_buffer, dst_offset)));
    169 CommandBuffers clCommandCopyBufferRectKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), src_buffer: Handle(Mem), dst_buffer: Handle(Mem), src_origin: Triple,
        dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size,
        dst_row_pitch: Size, dst_slice_pitch: Size, num_sync_points: Uint,
        sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status
        = Append(Copy(BufferRect(src_buffer, src_origin, src_row_pitch, src_slice_pitch),
        BufferRect(dst_buffer, dst_origin, dst_row_pitch, dst_slice_pitch)));
    170 CommandBuffers clCommandCopyImageKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), src_image: Handle(Mem), dst_image: Handle(Mem), src_origin: Triple,
        dst_origin: Triple, region: Triple, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Copy(Image(src_image, src_origin), Image(dst_image, dst_origin)));
    171 CommandBuffers clCommandCopyImageToBufferKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), src_image: Handle(Mem), dst_buffer: Handle(Mem), src_origin: Triple,
        region: Triple, dst_offset: Size, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Copy(Image(src_image, src_origin), Buffer(dst_buffer, dst_offset)));
    172 CommandBuffers clCommandCopyBufferToImageKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), src_buffer: Handle(Mem), dst_image: Handle(Mem), src_offset: Size,
        dst_origin: Triple, region: Triple, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Copy(Buffer(src_buffer, src_offset), Image(dst_image, dst_origin)));
    173 CommandBuffers clCommandFillBufferKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), buffer: Handle(Mem), pattern: Bytes(pattern_size), pattern_size: Size,
        offset: Size, size: Size, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status
        = Append(Fill(Buffer(buffer, offset)));
    174 CommandBuffers clCommandFillImageKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), image: Handle(Mem), fill_color: Color, origin: Triple, region: Triple,
        num_sync_points: Uint, sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status = Append(Fill(Image(image, origin)));
    175 CommandBuffers clCommandSVMMemcpyKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), dst_ptr: Address, src_ptr: Address, size: Size, num_sync_points: Uint,
        sync_point_wait_list: SyncPoints, sync_point: OutSyncPoint,
        mutable_handle: OutSize) -> Status = Append(Copy(Host(src_ptr), Host(dst_ptr)));
    176 CommandBuffers clCommandSVMMemFillKHR_early(command_buffer: Handle(CommandBuffer),
        queue: Handle(Queue), ptr: Address, pattern: Bytes(pattern_size), pattern_size: Size,
        size: Size, num_sync_points: Uint, sync_point_wait_list: SyncPoints,
        sync_point: OutSyncPoint, mutable_handle: OutSize) -> Status = Append(Fill(Host(ptr)));

    // Mutable dispatch
    177 MutableDispatch clUpdateMutableCommandsKHR(command_buffer: Handle(CommandBuffer),
        num_configs: Uint, config_types: Enums(num_configs), configs: DispatchConfigs) -> Status
        = Update;

    // Semaphores
    178 Semaphores clCreateSemaphoreWithPropertiesKHR(context: Handle(Context),
        properties: Properties, errcode_ret: OutStatus) -> New(Semaphore) = CreateSemaphore;
    179 Semaphores clEnqueueSignalSemaphoresKHR(queue: Handle(Queue), num_semaphores: Uint,
        semaphores: Handles(Semaphore, num_semaphores), payloads: Opaque, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Signal);
    180 Semaphores clEnqueueWaitSemaphoresKHR(queue: Handle(Queue), num_semaphores: Uint,
        semaphores: Handles(Semaphore, num_semaphores), payloads: Opaque, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Await);
    181 Semaphores clGetSemaphoreInfoKHR(semaphore: Handle(Semaphore), param_name: Enum,
        param_value_size: Size, param_value: Answer, param_value_size_ret: OutSize) -> Status
        = Query;
    182 Semaphores clRetainSemaphoreKHR(semaphore: Handle(Semaphore)) -> Status = Retain;
    183 Semaphores clReleaseSemaphoreKHR(semaphore: Handle(Semaphore)) -> Status = Release;
    184 SyncFd clReImportSemaphoreSyncFdKHR(semaphore: Handle(Semaphore), properties: Opaque,
        fd: Int) -> Status = Import;

    // Imported memory
    185 ExternalMemory clEnqueueAcquireExternalMemObjectsKHR(queue: Handle(Queue),
        num_mem_objects: Uint, mem_objects: Handles(Mem, num_mem_objects), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Acquire);
    186 ExternalMemory clEnqueueReleaseExternalMemObjectsKHR(queue: Handle(Queue),
        num_mem_objects: Uint, mem_objects: Handles(Mem, num_mem_objects), num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Relinquish);
    187 ArmImport clImportMemoryARM(context: Handle(Context), flags: Bits(MemFlags),
        properties: ContextProperties, memory: Opaque, size: Size, errcode_ret: OutStatus)
        -> New(Mem) = Import;

    // Other ways to memory
    188 DeviceAddress clSetKernelArgDevicePointerEXT(kernel: Handle(Kernel), arg_index: Uint,
        arg_value: Address) -> Status = SetArg;
    189 NvBuffer clCreateBufferNV(context: Handle(Context), flags: Bits(MemFlags),
        vendor_flags: Bits(VendorFlags), size: Size, host_ptr: Address, errcode_ret: OutStatus)
        -> New(Mem) = CreateBuffer;
    190 GlobalVariables clEnqueueReadGlobalVariableINTEL(queue: Handle(Queue),
        program: Handle(Program), variable_name: Text, blocking: Bool, size: Size, offset: Size,
        ptr: Address, num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Variable(program, offset), Host(ptr)));
    191 GlobalVariables clEnqueueWriteGlobalVariableINTEL(queue: Handle(Queue),
        program: Handle(Program), variable_name: Text, blocking: Bool, size: Size, offset: Size,
        ptr: Address, num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(Copy(Host(ptr), Variable(program, offset)));

    // Arm's shared virtual memory
    192 ArmSvm clSVMAllocARM(context: Handle(Context), flags: Bits(MemFlags), size: Size,
        alignment: Uint) -> Pointer = Allocate(Svm);
    193 ArmSvm clSVMFreeARM(context: Handle(Context), ptr: Address) -> Void = Free;
    194 ArmSvm clEnqueueSVMFreeARM(queue: Handle(Queue), num_pointers: Uint,
        pointers: Addresses(num_pointers), callback: Callback(SvmFree), user_data: Opaque,
        num_events: Uint, event_wait_list: WaitList, event: OutEvent) -> Status
        = Enqueue(FreeShared);
    195 ArmSvm clEnqueueSVMMemcpyARM(queue: Handle(Queue), blocking: Bool, dst_ptr: Address,
        src_ptr: Address, size: Size, num_events: Uint, event_wait_list: WaitList, event: OutEvent)
        -> Status = Enqueue(Copy(Host(src_ptr), Host(dst_ptr)));
    196 ArmSvm clEnqueueSVMMemFillARM(queue: Handle(Queue), ptr: Address,
        pattern: Bytes(pattern_size), pattern_size: Size, size: Size, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Fill(Host(ptr)));
    197 ArmSvm clEnqueueSVMMapARM(queue: Handle(Queue), blocking: Bool, map_flags: Bits(MapFlags),
        ptr: Address, size: Size, num_events: Uint, event_wait_list: WaitList, event: OutEvent)
        -> Status = Enqueue(Map(Host(ptr)));
    198 ArmSvm clEnqueueSVMUnmapARM(queue: Handle(Queue), ptr: Address, num_events: Uint,
        event_wait_list: WaitList, event: OutEvent) -> Status = Enqueue(Unmap);
    199 ArmSvm clSetKernelArgSVMPointerARM(kernel: Handle(Kernel), arg_index: Uint,
        arg_value: Address) -> Status = SetArg;
    200 ArmSvm clSetKernelExecInfoARM(kernel: Handle(Kernel), param_name: Enum,
        param_value_size: Size, param_value: ExecInfo) -> Status = SetExecInfo;
}
    } };
}
