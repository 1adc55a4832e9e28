//! The source of stand-in kernels. It is made of numbers alone, so no text of a trace gets in.

use cltape_source::STAND_IN_MARK;
use itertools::Itertools;
use opencl_sys as cl;

use crate::signature::{
    KernelSignature, ParamAccess, ParamShape, number_of, param_name, type_name,
};

const PREAMBLE: &str = " Each takes the same arguments, touches the same
// buffers and needs the same private and local memory, and computes nothing.
";

/// Touching every page keeps a compiler from making an array smaller.
const STRIDE: u64 = 1024;

/// The source of a program, with the kernels of each of its builds.
pub fn source(builds: &[Vec<&KernelSignature>]) -> String {
    let shapes = builds.iter().flatten().flat_map(|kernel| &kernel.shapes);
    let mut text = [STAND_IN_MARK, PREAMBLE].concat();
    text.extend(shapes.filter_map(declaration).sorted().dedup());
    for (index, kernels) in builds.iter().enumerate().filter(|(_, kernels)| !kernels.is_empty()) {
        let kernels: String = kernels.iter().map(|signature| kernel(signature)).collect();
        text += &match builds.len() {
            1 => kernels,
            _ => format!("\n#if BUILD == {index}\n{kernels}\n#endif\n"),
        };
    }
    // A source with nothing in it is an error to some compilers.
    text + "\ntypedef int not_empty;\n"
}

/// The option that chooses the kernels of one of a program's builds.
pub fn option_for(build: usize) -> String {
    format!("-DBUILD={build}")
}

/// What must stand before a parameter of this shape.
fn declaration(shape: &ParamShape) -> Option<String> {
    let enable = |extension| Some(format!("#pragma OPENCL EXTENSION {extension} : enable\n"));
    match *shape {
        ParamShape::Value(size) if number_of(size).is_none() => {
            Some(format!("typedef struct {{ uchar bytes[{size}]; }} bytes_{size};\n"))
        }
        ParamShape::Image(image, _) if image.channel_order == cl::CL_DEPTH => {
            enable("cl_khr_depth_images")
        }
        ParamShape::Image(image, ParamAccess::Write | ParamAccess::Both)
            if image.kind == cl::CL_MEM_OBJECT_IMAGE3D =>
        {
            enable("cl_khr_3d_image_writes")
        }
        _ => None,
    }
}

fn kernel(signature: &KernelSignature) -> String {
    let KernelSignature { name, shapes, .. } = signature;
    let size = signature.required_group_size.filter(|size| !size.contains(&0));
    let size =
        size.map(|[x, y, z]| format!("__attribute__((reqd_work_group_size({x}, {y}, {z})))\n"));
    let params = shapes.iter().enumerate().map(parameter).join(",\n    ");
    let params = if shapes.is_empty() { "void" } else { &params };
    let body: String = body(signature).iter().map(|line| format!("    {line}\n")).collect();
    format!("\n{}kernel void {name}(\n    {params})\n{{\n{body}}}\n", size.unwrap_or_default())
}

fn parameter((index, shape): (usize, &ParamShape)) -> String {
    format!("{}{} {}", qualifiers(shape), type_name(shape), param_name(index))
}

fn qualifiers(shape: &ParamShape) -> &'static str {
    match shape {
        ParamShape::Pointer { is_constant: true, .. } => "constant ",
        ParamShape::Pointer { usage, .. } if usage.is_const => "global const ",
        ParamShape::Pointer { .. } => "global ",
        ParamShape::Local => "local ",
        ParamShape::Image(_, ParamAccess::Read) => "read_only ",
        ParamShape::Image(_, ParamAccess::Write) => "write_only ",
        ParamShape::Image(_, ParamAccess::Both) => "read_write ",
        ParamShape::Pipe(ParamAccess::Read) => "read_only pipe ",
        ParamShape::Pipe(_) => "write_only pipe ",
        ParamShape::Sampler | ParamShape::Queue | ParamShape::Value(_) => "",
    }
}

fn body(signature: &KernelSignature) -> Vec<String> {
    let private = signature.private_bytes.unwrap_or(0);
    // A few of the bytes that a driver reports are its own, and it will add them again.
    let local = signature.local_bytes / 4 * 4;
    let arrays = [("", "own", private), ("local ", "shared", local)];
    let arrays = arrays.into_iter().filter(|(.., bytes)| *bytes > 0);
    let first = |bytes: u64| format!("mark % {}", bytes.min(STRIDE));
    let mut lines = vec!["volatile uchar mark = get_global_id(0);".to_owned()];
    for (space, name, bytes) in arrays.clone() {
        lines.push(format!("volatile {space}uchar {name}[{bytes}];"));
        lines.push(format!("for (size_t i = {}; i < {bytes}; i += {STRIDE})", first(bytes)));
        lines.push(format!("    {name}[i] = mark;"));
    }
    if signature.has_barrier {
        lines.push("barrier(CLK_LOCAL_MEM_FENCE);".into());
    }
    lines.extend(arrays.map(|(_, name, bytes)| format!("mark = {name}[{}];", first(bytes))));
    lines.push("if (get_local_id(0) + get_group_id(0) != 0)".into());
    lines.push("    return;".into());
    lines.extend((0..signature.shapes.len()).flat_map(|index| touches(&signature.shapes, index)));
    lines
}

/// The statements by which the analyzer finds of a parameter what it found in the real source.
fn touches(shapes: &[ParamShape], index: usize) -> Vec<String> {
    let name = param_name(index);
    let usage = match shapes[index] {
        ParamShape::Pointer { usage, .. } => usage,
        ParamShape::Local => return vec![format!("{name}[0] = mark;")],
        ParamShape::Image(..) => return vec![format!("mark = get_image_width({name});")],
        _ => return Vec::new(),
    };
    let steering =
        shapes.iter().position(|shape| matches!(shape, ParamShape::Value(1 | 2 | 4 | 8)));
    let offset = steering.filter(|_| usage.is_steered).map(|by| format!("{} & 0", param_name(by)));
    let space = qualifiers(&shapes[index]);
    let byte = format!("(({space}uchar *){name})[{}]", offset.as_deref().unwrap_or("0"));
    let statements = [
        (usage.reads, format!("if ({name}) mark = {byte};")),
        (usage.writes, format!("if ({name}) {byte} = mark;")),
        (usage.is_open, format!("mark = (size_t){name};")),
    ];
    statements.into_iter().filter_map(|(is_wanted, line)| is_wanted.then_some(line)).collect()
}
