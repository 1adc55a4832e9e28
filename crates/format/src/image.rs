//! The geometry of images.

use opencl_sys as cl;

use crate::api::{Arg, Function};
use crate::layout::Layout;
use crate::{Args, ObjectId, Value};

/// The position of the buffer or image among the fields of a recorded `cl_image_desc`.
pub const DESC_PARENT: usize = 9;
const DESC_LEVELS: usize = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Image {
    /// `CL_MEM_OBJECT_IMAGE2D` or the like.
    pub kind: u32,
    pub channel_order: u32,
    pub channel_type: u32,
    /// Bytes in a pixel.
    pub pixel: u64,
    /// The extent along the three axes of a region, array layers included.
    pub size: [u64; 3],
    /// How many levels of detail it has. Each is taken to follow the one before in memory.
    levels: u8,
    /// The row and slice pitches given at creation.
    pitches: [u64; 2],
    /// The buffer or image whose storage this one views.
    pub parent: Option<ObjectId>,
}

impl Image {
    /// The image that a call creates; `None` where its format or type is unknown.
    pub fn created_by(args: Args<'_>) -> Option<Self> {
        let [channel_order, channel_type] = args.get(Arg::image_format).ints()?.map(|n| n as u32);
        let desc = args.get(Arg::image_desc);
        let [kind, width, height, depth, layers, row_pitch, slice_pitch] = match args.function {
            Function::clCreateImage2D => flat_desc(args, cl::CL_MEM_OBJECT_IMAGE2D),
            Function::clCreateImage3D => flat_desc(args, cl::CL_MEM_OBJECT_IMAGE3D),
            _ => desc.ints()?,
        };
        // The fields that a type does not use may hold anything.
        let (size, pitches) = match kind as u32 {
            cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => ([width, 1, 1], [0, 0]),
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => ([width, layers, 1], [row_pitch, slice_pitch]),
            cl::CL_MEM_OBJECT_IMAGE2D => ([width, height, 1], [row_pitch, 0]),
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => ([width, height, layers], [row_pitch, slice_pitch]),
            cl::CL_MEM_OBJECT_IMAGE3D => ([width, height, depth], [row_pitch, slice_pitch]),
            _ => return None,
        };
        Some(Self {
            kind: kind as u32,
            channel_order,
            channel_type,
            pixel: pixel_size(channel_order, channel_type)?,
            size,
            levels: desc.list().get(DESC_LEVELS).map_or(0, Value::int).clamp(1, 64) as u8,
            pitches,
            parent: desc.list().get(DESC_PARENT).and_then(|parent| parent.object()),
        })
    }

    /// The size of all pixels, without any padding that a driver adds.
    pub fn bytes(&self) -> u64 {
        let bytes = |level: Self| level.size.into_iter().fold(self.pixel, u64::saturating_mul);
        self.levels().map(bytes).fold(0, u64::saturating_add)
    }

    pub fn is_mipmapped(&self) -> bool {
        self.levels > 1
    }

    /// Each level of detail, as an image of its own. The layers of an array do not shrink.
    pub fn levels(&self) -> impl Iterator<Item = Self> {
        let is_array =
            matches!(self.kind, cl::CL_MEM_OBJECT_IMAGE1D_ARRAY | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY);
        let shrinking = self.axes() - usize::from(is_array);
        (0..self.levels).map(move |level| {
            let mut size = self.size;
            size[..shrinking]
                .iter_mut()
                .for_each(|side| *side = (*side >> level).max((*side).min(1)));
            Self { size, levels: 1, ..*self }
        })
    }

    /// How many numbers of an origin are coordinates. The next one is the level of detail.
    pub fn axes(&self) -> usize {
        match self.kind {
            cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => 1,
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY | cl::CL_MEM_OBJECT_IMAGE2D => 2,
            _ => 3,
        }
    }

    /// The number of the level that a recorded origin names, and the origin within that level.
    pub fn level_at(&self, origin: &Value) -> Option<(usize, [u64; 3])> {
        let mut corner = origin.ints()?;
        if !self.is_mipmapped() {
            return Some((0, corner));
        }
        corner.get_mut(self.axes()).map(std::mem::take);
        Some((usize::try_from(origin.list().get(self.axes())?.int()).ok()?, corner))
    }

    /// The bytes in a fill colour.
    pub fn color_size(&self) -> u64 {
        if self.channel_order == cl::CL_DEPTH { 4 } else { 16 }
    }

    /// Where a region lies in the image, were its pixels packed.
    pub fn layout(&self, origin: &Value, region: [u64; 3]) -> Option<Layout> {
        let (level, origin) = self.level_at(origin)?;
        let before = self.levels().take(level).map(|it| it.bytes()).fold(0, u64::saturating_add);
        let [width, height, _] = self.levels().nth(level)?.size;
        let row = width.checked_mul(self.pixel)?;
        let slice = row.checked_mul(height)?;
        Layout::rect(self.in_bytes(origin)?, self.in_bytes(region)?, row, slice)?.moved_by(before)
    }

    /// Where a region's pixels lie in host memory. An origin never moves them.
    pub(crate) fn host_layout(
        &self,
        address: u64,
        region: [u64; 3],
        pitches: [u64; 2],
    ) -> Option<Layout> {
        let (row, slice) = match pitches {
            // The layers of a 1D array are the rows of its regions, and step by the slice pitch.
            [row, slice] if self.kind == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => {
                (if slice == 0 { row } else { slice }, 0)
            }
            [row, slice] => (row, slice),
        };
        Layout::rect([address, 0, 0], self.in_bytes(region)?, row, slice)
    }

    /// Where the pixels lie behind the `host_ptr` given at creation.
    pub fn initial_layout(&self, address: u64) -> Option<Layout> {
        self.host_layout(address, self.size, self.pitches)
    }

    /// How much memory a driver may touch behind that `host_ptr`: it may count whole pitches.
    pub fn initial_room(&self) -> Option<u64> {
        let [row, slice] = self.pitches;
        let rows = row.checked_mul(self.size[1])?.checked_mul(self.size[2])?;
        let layers = self.size[if self.kind == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY { 1 } else { 2 }];
        Some(self.bytes().max(rows).max(slice.checked_mul(layers)?))
    }

    fn in_bytes(&self, [x, y, z]: [u64; 3]) -> Option<[u64; 3]> {
        Some([x.checked_mul(self.pixel)?, y, z])
    }
}

fn flat_desc(args: Args<'_>, kind: u32) -> [u64; 7] {
    let [width, height, depth, row_pitch, slice_pitch] =
        [Arg::width, Arg::height, Arg::depth, Arg::row_pitch, Arg::slice_pitch]
            .map(|arg| args.int(arg));
    [kind.into(), width, height, depth, 0, row_pitch, slice_pitch]
}

fn pixel_size(order: u32, channel_type: u32) -> Option<u64> {
    let channel = match channel_type {
        // A packed type gives the size of the whole pixel.
        cl::CL_UNORM_SHORT_565 | cl::CL_UNORM_SHORT_555 => return Some(2),
        cl::CL_UNORM_INT_101010 | cl::CL_UNORM_INT_101010_2 => return Some(4),
        cl::CL_SNORM_INT8 | cl::CL_UNORM_INT8 | cl::CL_SIGNED_INT8 | cl::CL_UNSIGNED_INT8 => 1,
        cl::CL_SNORM_INT16 | cl::CL_UNORM_INT16 | cl::CL_HALF_FLOAT => 2,
        cl::CL_SIGNED_INT16 | cl::CL_UNSIGNED_INT16 => 2,
        cl::CL_SIGNED_INT32 | cl::CL_UNSIGNED_INT32 | cl::CL_FLOAT => 4,
        _ => return None,
    };
    let channels = match order {
        cl::CL_R | cl::CL_A | cl::CL_INTENSITY | cl::CL_LUMINANCE | cl::CL_DEPTH => 1,
        // The specification counts the `x` as a channel, but drivers do not store it.
        cl::CL_Rx => 1,
        cl::CL_RG | cl::CL_RA | cl::CL_RGx => 2,
        cl::CL_RGB | cl::CL_sRGB => 3,
        cl::CL_RGBA | cl::CL_BGRA | cl::CL_ARGB | cl::CL_ABGR | cl::CL_RGBx => 4,
        cl::CL_sRGBA | cl::CL_sBGRA | cl::CL_sRGBx => 4,
        _ => return None,
    };
    Some(channel * channels)
}
