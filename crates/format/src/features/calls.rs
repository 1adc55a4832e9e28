//! What a call needs of its device.

use opencl_sys as cl;
use smallvec::SmallVec;

use super::Feature;
use crate::Args;
use crate::api::{Action, Arg, Function, Heap, Version, Work};
use crate::image::Image;

type Features = SmallVec<[Feature; 4]>;

/// The keys by which a list of properties uses an extension.
const PROPERTIES: [(u64, &str); 5] = [
    (cl::CL_QUEUE_PRIORITY_KHR, "cl_khr_priority_hints"),
    (cl::CL_QUEUE_THROTTLE_KHR, "cl_khr_throttle_hints"),
    (0x2060, "cl_khr_external_memory_opaque_fd"),
    (0x2067, "cl_khr_external_memory_dma_buf"),
    (0x5000, "cl_ext_buffer_device_address"),
];

impl Feature {
    /// The most telling first, so that the first which a device lacks says why it refuses the call.
    pub fn needed_by(args: Args<'_>) -> Features {
        let origin = args.function.spec().origin;
        let mut needs = Features::from_iter(origin.extension.map(Self::Extension));
        if origin.extension.is_none() && args.function.name().contains("SVM") {
            needs.push(Self::Svm(cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER));
        }
        add_for_action(args, &mut needs);
        let properties = args.get(Arg::properties);
        let used = PROPERTIES.iter().filter(|(key, _)| properties.property(*key).is_some());
        needs.extend(used.map(|&(_, extension)| Self::Extension(extension)));
        needs.extend(origin.core_version().filter(|&since| since > Version(1, 0)).map(Self::Api));
        needs
    }
}

fn add_for_action(args: Args<'_>, needs: &mut Features) {
    let mut add = |is_needed: bool, feature| needs.extend(is_needed.then_some(feature));
    let has_flag = |flag| args.int(Arg::flags) & flag != 0;
    match args.action() {
        Action::Allocate(Heap::Svm) if args.function == Function::clSVMAlloc => {
            let is_fine = has_flag(cl::CL_MEM_SVM_FINE_GRAIN_BUFFER);
            add(is_fine, Feature::Svm(cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER));
            add(has_flag(cl::CL_MEM_SVM_ATOMICS), Feature::Svm(cl::CL_DEVICE_SVM_ATOMICS));
        }
        Action::SetExecInfo if args.asks_for(cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM) => {
            let flag = args.get(Arg::param_value).as_bytes().unwrap_or_default();
            let is_on = flag.iter().any(|&byte| byte != 0);
            add(is_on, Feature::Svm(cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM));
        }
        Action::CreateQueue => {
            add(args.queue_flags() & cl::CL_QUEUE_ON_DEVICE != 0, Feature::DeviceQueues);
            let is_on_host = args.queue_flags() & cl::CL_QUEUE_ON_DEVICE == 0;
            add(is_on_host && args.names_out_of_order(), Feature::OutOfOrderQueues);
        }
        Action::CreateSampler => add(true, Feature::Images),
        Action::CreateImage => {
            needs.push(Feature::Images);
            Image::created_by(args).inspect(|image| add_for_image(image, needs));
        }
        Action::CreatePipe => add(true, Feature::Pipes),
        Action::CreateSubDevices => add(true, Feature::Undescribed("sub-devices")),
        Action::CreateProgram => {
            add(args.function.position(Arg::il).is_some(), Feature::Il);
            let is_built_in = args.function == Function::clCreateProgramWithBuiltInKernels;
            add(is_built_in, Feature::Undescribed("built-in kernels"));
        }
        Action::Build | Action::Compile => {
            let options = args.get(Arg::options).text();
            let is_cxx = options.to_ascii_uppercase().contains("-CL-STD=CLC++");
            add(is_cxx, Feature::Extension("cl_ext_cxx_for_opencl"));
            needs.extend(standard_in(&options).map(Feature::Standard));
        }
        Action::Enqueue(Work::Native) => add(true, Feature::Undescribed("native kernels")),
        Action::Enqueue(Work::Launch) | Action::Append(Work::Launch) => {
            let [global, local] =
                [Arg::global_work_size, Arg::local_work_size].map(|arg| args.get(arg).list());
            let mut rests = global.iter().zip(local).map(|(g, l)| g.int().checked_rem(l.int()));
            add(rests.any(|rest| rest > Some(0)), Feature::NonUniformGroups);
        }
        _ => add(args.function == Function::clGetKernelSubGroupInfo, Feature::SubGroups),
    }
}

fn add_for_image(image: &Image, needs: &mut Features) {
    const PLANE: [u32; 2] = [cl::CL_DEVICE_IMAGE2D_MAX_WIDTH, cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT];
    const LAYERS: u32 = cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE;
    let queries: &[u32] = match image.kind {
        cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => &[cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE],
        cl::CL_MEM_OBJECT_IMAGE1D => &PLANE[..1],
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => &[PLANE[0], LAYERS],
        cl::CL_MEM_OBJECT_IMAGE2D => &PLANE,
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => &[PLANE[0], PLANE[1], LAYERS],
        _ => &[
            cl::CL_DEVICE_IMAGE3D_MAX_WIDTH,
            cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT,
            cl::CL_DEVICE_IMAGE3D_MAX_DEPTH,
        ],
    };
    let extents = queries.iter().zip(image.size);
    needs.extend(extents.map(|(&query, extent)| Feature::ImageExtent { query, extent }));
    let is_over_buffer = image.kind == cl::CL_MEM_OBJECT_IMAGE2D && image.parent.is_some();
    let extensions = [
        (is_over_buffer, "cl_khr_image2d_from_buffer"),
        (image.channel_order == cl::CL_DEPTH, "cl_khr_depth_images"),
        (image.is_mipmapped(), "cl_khr_mipmap_image"),
    ];
    let used = extensions.into_iter().filter(|(is_used, _)| *is_used);
    needs.extend(used.map(|(_, extension)| Feature::Extension(extension)));
    needs.extend(optional_format(image));
}

/// By the specification's minimum lists of image formats.
fn optional_format(image: &Image) -> Option<Feature> {
    let is_signed_norm = matches!(image.channel_type, cl::CL_SNORM_INT8 | cl::CL_SNORM_INT16);
    let is_required_by_2 = match (image.channel_order, image.channel_type) {
        (cl::CL_RGBA, _) if !is_signed_norm => return None,
        (cl::CL_BGRA, cl::CL_UNORM_INT8) | (cl::CL_DEPTH, _) => return None,
        (cl::CL_R | cl::CL_RG | cl::CL_RGBA, _) | (cl::CL_sRGBA, cl::CL_UNORM_INT8) => true,
        _ => false,
    };
    Some(Feature::ImageFormat { is_required_by_2 })
}

/// The version of OpenCL C that build options ask for. C++ for OpenCL counts as the one that it is
/// built on.
pub fn standard_in(options: &str) -> Option<Version> {
    let name = options.split_whitespace().rev().find_map(|word| word.strip_prefix("-cl-std="))?;
    match name.to_ascii_uppercase().strip_prefix("CL")? {
        "C++" | "C++1.0" => Some(Version(2, 0)),
        "C++2021" => Some(Version(3, 0)),
        number => Version::from_number(number),
    }
}
