//! Which bytes a rectangle or an image's region covers.

mod common;

use cltape_format::api::{Arg, Function};
use cltape_format::image::Image;
use cltape_format::layout::Layout;
use cltape_format::transfer::Transfer;
use cltape_format::{ObjectId, Return, Value};
use opencl_sys as cl;
use proptest::array::uniform3;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use common::Call;

const HOST: u64 = 1000;
const RGBA8: [u32; 2] = [cl::CL_RGBA, cl::CL_UNORM_INT8];

/// Its descriptor says 8 wide, 5 high, 3 deep and 2 layers, whether its type has those or not.
fn image(kind: u32, format: [u32; 2]) -> Option<Image> {
    let format = (Arg::image_format, format.map(u64::from).into_iter().collect());
    let desc = (Arg::image_desc, Value::from_iter([kind.into(), 8, 5, 3, 2, 0, 0, 0, 0]));
    Image::created_by(Call::new(Function::clCreateImage, [format, desc]).args())
}

/// A call for two pixels in each of two rows, away from the image's corner.
fn on_region(function: Function, more: impl IntoIterator<Item = (Arg, Value)>) -> Call {
    let place = [
        (Arg::image, Value::Object(ObjectId(1))),
        (Arg::origin, Value::from_iter([3, 0, 0])),
        (Arg::region, Value::from_iter([2, 2, 1])),
    ];
    Call::new(function, place.into_iter().chain(more))
}

fn runs(layout: Layout) -> Vec<(u64, u64)> {
    layout.runs().map(|run| (run.start, run.end)).collect()
}

#[test]
fn an_image_ignores_the_fields_that_its_type_lacks() {
    for (kind, size) in [
        (cl::CL_MEM_OBJECT_IMAGE1D, [8, 1, 1]),
        (cl::CL_MEM_OBJECT_IMAGE1D_BUFFER, [8, 1, 1]),
        (cl::CL_MEM_OBJECT_IMAGE1D_ARRAY, [8, 2, 1]),
        (cl::CL_MEM_OBJECT_IMAGE2D, [8, 5, 1]),
        (cl::CL_MEM_OBJECT_IMAGE2D_ARRAY, [8, 5, 2]),
        (cl::CL_MEM_OBJECT_IMAGE3D, [8, 5, 3]),
    ] {
        assert_eq!(image(kind, RGBA8).unwrap().size, size, "{kind:#x}");
    }
    assert_eq!(image(cl::CL_MEM_OBJECT_BUFFER, RGBA8), None);
}

#[test]
fn a_format_gives_the_size_of_a_pixel_and_of_a_fill_colour() {
    for (format, sizes) in [
        ([cl::CL_R, cl::CL_UNORM_INT8], Some((1, 16))),
        ([cl::CL_RG, cl::CL_HALF_FLOAT], Some((4, 16))),
        ([cl::CL_Rx, cl::CL_UNSIGNED_INT8], Some((1, 16))),
        ([cl::CL_RGx, cl::CL_FLOAT], Some((8, 16))),
        ([cl::CL_RGBA, cl::CL_FLOAT], Some((16, 16))),
        ([cl::CL_RGB, cl::CL_UNORM_SHORT_565], Some((2, 16))),
        ([cl::CL_RGBx, cl::CL_UNORM_INT_101010], Some((4, 16))),
        ([cl::CL_DEPTH, cl::CL_UNORM_INT16], Some((2, 4))),
        ([cl::CL_RGBA, 0xdead], None),
        ([0xdead, cl::CL_FLOAT], None),
    ] {
        let image = image(cl::CL_MEM_OBJECT_IMAGE2D, format);
        assert_eq!(image.map(|image| (image.pixel, image.color_size())), sizes, "{format:x?}");
    }
}

#[test]
fn host_pixels_start_at_the_pointer_and_a_1d_array_steps_by_slices() {
    for (kind, row, slice, step) in [
        (cl::CL_MEM_OBJECT_IMAGE2D, 0, 0, 8),
        (cl::CL_MEM_OBJECT_IMAGE2D, 20, 0, 20),
        (cl::CL_MEM_OBJECT_IMAGE3D, 20, 100, 20),
        (cl::CL_MEM_OBJECT_IMAGE1D_ARRAY, 20, 100, 100),
        (cl::CL_MEM_OBJECT_IMAGE1D_ARRAY, 20, 0, 20),
    ] {
        let host = [(Arg::ptr, HOST), (Arg::row_pitch, row), (Arg::slice_pitch, slice)];
        let call = on_region(Function::clEnqueueReadImage, host.map(|(a, n)| (a, Value::Int(n))));
        let transfer = Transfer::new(call.args(), |_| image(kind, RGBA8));
        assert_eq!(runs(transfer.source().unwrap().layout), [(12, 20), (44, 52)]);
        let in_host = transfer.destination().unwrap().layout;
        assert_eq!(in_host.extent(), HOST..HOST + step + 8, "{kind:#x} {row} {slice}");
        assert_eq!(in_host.bytes(), 16);
    }
}

#[test]
fn a_mapped_image_has_the_pitch_that_the_driver_returned() {
    let function = Function::clEnqueueMapImage;
    let pitch = (function.position(Arg::row_pitch).unwrap() as u8, Value::Int(256));
    let returned = Return { status: 0, result: Value::Int(HOST), outputs: vec![pitch] };
    let call = on_region(function, []);
    let transfer = Transfer::new(call.args(), |_| image(cl::CL_MEM_OBJECT_IMAGE2D, RGBA8));
    assert_eq!(runs(transfer.mapped(&returned).unwrap()), [(1000, 1008), (1256, 1264)]);
}

fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, (0..64).prop_map(|bits| 1u64 << bits), u64::MAX - 2..]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_rectangle_covers_the_bytes_of_the_specifications_formula(
        origin in uniform3(0..5u64),
        region in uniform3(1..5u64),
        (row_gap, slice_gap) in (0..3u64, 0..3u64),
    ) {
        let row = region[0] + row_gap;
        let slice = (region[1] + slice_gap) * row;
        let mut expected = Vec::new();
        for z in origin[2]..origin[2] + region[2] {
            for y in origin[1]..origin[1] + region[1] {
                expected.extend((0..region[0]).map(|x| z * slice + y * row + origin[0] + x));
            }
        }
        let or_default = |pitch, gap| if gap == 0 { 0 } else { pitch };
        let (row, slice) = (or_default(row, row_gap), or_default(slice, slice_gap));
        let layout = Layout::rect(origin, region, row, slice).unwrap();
        prop_assert_eq!(layout.extent(), expected[0]..expected.last().unwrap() + 1);
        prop_assert_eq!(layout.runs().flatten().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_rectangle_that_has_a_layout_fits_into_its_extent(
        origin in uniform3(extreme()),
        region in uniform3(extreme()),
        (row, slice) in (extreme(), extreme()),
    ) {
        if let Some(layout) = Layout::rect(origin, region, row, slice) {
            prop_assert!(layout.bytes() <= layout.extent().end - layout.extent().start);
        }
    }
}
