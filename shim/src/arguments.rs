//! From a call's words to the values that the trace holds, once for each kind of parameter.

use std::mem::offset_of;

use cltape_format::Value;
use cltape_format::api::{Arg, Kind, Param};
use opencl_sys::{self as cl, cl_image_desc};

use crate::handles::Details;
use crate::intercept::Call;
use crate::{dispatch, memory, programs};

/// No list of properties is longer: one that seems so lacks its terminator.
const MAX_PROPERTIES: usize = 256;

/// The kinds of `clSetKernelExecInfo` whose values are pointers.
const POINTER_LISTS: [u32; 4] = [
    cl::CL_KERNEL_EXEC_INFO_SVM_PTRS,
    cl::CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM,
    cl::CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL,
    cl::CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT,
];

/// The properties whose values are devices.
const DEVICE_LISTS: [u64; 2] =
    [cl::CL_MEM_DEVICE_HANDLE_LIST_KHR, cl::CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as u64];

const WORD: usize = size_of::<usize>();

/// Everything is copied before the driver runs, since an output may alias an input.
#[inline(always)]
pub fn capture(call: &mut Call<'_>) {
    for (index, param) in call.function.spec().params.iter().enumerate() {
        let word = call.word_at(index);
        let value = match param.kind {
            Kind::Uint | Kind::Int | Kind::Size | Kind::Bool | Kind::Enum | Kind::Bits(_) => {
                Value::Int(word)
            }
            _ if word == 0 => Value::Null,
            Kind::Handle(_) => call.session.handles.value(word),
            // Only that they were given matters, and one byte says so.
            Kind::Opaque | Kind::Callback(_) => Value::Int(1),
            kind if kind.is_output() => Value::Int(1),
            // SAFETY: it is the call's own argument.
            _ => unsafe { pointed_to(call, *param, word) }.unwrap_or(Value::Int(word)),
        };
        call.values.push(value);
    }
}

/// `None` where the pointer is all there is to keep, or what it points to cannot be read.
///
/// # Safety
/// As for all of [`memory`].
unsafe fn pointed_to(call: &Call<'_>, Param { name, kind }: Param, address: u64) -> Option<Value> {
    let session = call.session;
    let count = kind.counted_by().map_or(0, |counter| call.word(counter));
    // SAFETY: passed on to the caller.
    Some(unsafe {
        match kind {
            Kind::Handles(..) | Kind::WaitList => Value::List(
                memory::words(address, count)?.map(|h| session.handles.value(h)).collect(),
            ),
            Kind::Sizes(_) | Kind::Addresses(_) => memory::words(address, count)?.collect(),
            Kind::Triple => memory::words(address, triple_len(call, name))?.collect(),
            Kind::SyncPoints | Kind::Enums(_) => memory::numbers(address, count, 4)?.collect(),
            Kind::ImageFormat => memory::numbers(address, 2, 4)?.collect(),
            Kind::BufferRegion => memory::words(address, 2)?.collect(),
            Kind::Text => Value::bytes(memory::text(address)?),
            Kind::Texts(_) => {
                let text = |address| memory::text(address).map_or(Value::Null, Value::bytes);
                Value::List(memory::words(address, count)?.map(text).collect())
            }
            Kind::Bytes(_) => Value::bytes(memory::small(address, count)?),
            Kind::Blob(_) => Value::Data(session.store(memory::bulk(address, count)?)?),
            Kind::Properties => properties(call, address, 8)?,
            Kind::ContextProperties => properties(call, address, WORD)?,
            Kind::Partition => partition(address)?.into_iter().collect(),
            Kind::ImageDesc => image_desc(call, address)?,
            Kind::Color => {
                let Details::Mem(mem) = call.details(Arg::image) else { return None };
                Value::bytes(memory::small(address, mem.image?.color_size())?)
            }
            Kind::Sources => Value::Data(session.store(&programs::source(call)?)?),
            Kind::Binaries => {
                let sizes = call.words_behind(Arg::lengths, Arg::num_devices)?;
                programs::binaries(call, address, sizes.collect())?
            }
            Kind::ExecInfo => exec_info([call.word(Arg::param_name), count, address])?,
            Kind::DispatchConfigs => dispatch::configs(call)?,
            _ => return None,
        }
    })
}

/// In an image with three axes, the level of detail follows the origin.
fn triple_len(call: &Call<'_>, name: Arg) -> u64 {
    let owner = match name {
        Arg::origin => Arg::image,
        Arg::src_origin => Arg::src_image,
        Arg::dst_origin => Arg::dst_image,
        _ => return 3,
    };
    let image = call.details(owner).mem().and_then(|mem| mem.image);
    3 + u64::from(image.is_some_and(|image| image.is_mipmapped() && image.axes() == 3))
}

/// # Safety
/// As for all of [`memory`].
pub unsafe fn exec_info([name, size, address]: [u64; 3]) -> Option<Value> {
    // SAFETY: passed on to the caller.
    unsafe {
        match POINTER_LISTS.contains(&(name as u32)) {
            true => memory::words(address, size / WORD as u64).map(Iterator::collect),
            false => memory::small(address, size).map(Value::bytes),
        }
    }
}

/// The keys and values, without the terminator. A list within it is one value.
///
/// # Safety
/// As for all of [`memory`].
unsafe fn properties(call: &Call<'_>, address: u64, width: usize) -> Option<Value> {
    let mut places = (0..MAX_PROPERTIES).map(|at| address.checked_add((at * width) as u64));
    // SAFETY: passed on to the caller.
    let mut next = || unsafe { memory::number(places.next()??, width) };
    let handle = |word| call.session.handles.value(word);
    let mut list = Vec::new();
    loop {
        let key = next()?;
        let value = match key {
            0 => return Some(Value::List(list)),
            // A list follows it, up to a zero that does not end the properties.
            _ if DEVICE_LISTS.contains(&key) || key == cl::CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR => {
                let mut items = Vec::new();
                while let item @ 1.. = next()? {
                    items.push(handle(item));
                }
                Value::List(items)
            }
            _ if key == cl::CL_CONTEXT_PLATFORM as u64 => handle(next()?),
            _ => Value::Int(next()?),
        };
        list.extend([Value::Int(key), value]);
    }
}

/// The scheme and its figures, without the final zero.
///
/// # Safety
/// As for all of [`memory`].
unsafe fn partition(address: u64) -> Option<Vec<u64>> {
    // SAFETY: passed on to the caller.
    let element = |at| unsafe { memory::number(address + (at * WORD) as u64, WORD) };
    // The names of compute units start at 0, and end with -1.
    let mut in_names = element(0)? == cl::CL_DEVICE_PARTITION_BY_NAMES_EXT;
    let goes_on = |element: &Option<u64>| {
        in_names &= *element != Some(usize::MAX as u64);
        in_names || *element != Some(0)
    };
    (0..MAX_PROPERTIES).map(element).take_while(goes_on).collect()
}

/// # Safety
/// As for all of [`memory`].
unsafe fn image_desc(call: &Call<'_>, address: u64) -> Option<Value> {
    // SAFETY: passed on to the caller.
    let read =
        |offset, count, width| unsafe { memory::numbers(address + offset as u64, count, width) };
    let numbers = read(offset_of!(cl_image_desc, image_type), 1, 4)?
        .chain(read(offset_of!(cl_image_desc, image_width), 6, WORD)?)
        .chain(read(offset_of!(cl_image_desc, num_mip_levels), 2, 4)?);
    let parent = read(offset_of!(cl_image_desc, buffer), 1, WORD)?;
    let fields = numbers.map(Value::Int).chain(parent.map(|it| call.session.handles.value(it)));
    Some(Value::List(fields.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_ends_at_the_first_zero_that_is_no_name() {
        // SAFETY: the list outlives the call.
        let read = |list: &[isize]| unsafe { partition(list.as_ptr() as u64) }.unwrap();
        assert_eq!(read(&[0x1087, 2, 1, 0, 0]), [0x1087, 2, 1]);
        assert_eq!(read(&[0x4052, 0, 3, -1, 0]), [0x4052, 0, 3, usize::MAX as u64]);
    }
}
