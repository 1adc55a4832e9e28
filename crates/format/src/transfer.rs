//! The bytes that a copy, a fill, a map or a creation touches, worked out from its arguments.

use crate::api::{Arg, Place, Work};
use crate::image::Image;
use crate::layout::Layout;
use crate::{Args, ObjectId, Return};

/// One end of a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// The memory object, or a variable's program. Without one, the layout is in addresses of the recorded process.
    pub mem: Option<ObjectId>,
    pub layout: Layout,
}

/// A command's arguments, with the image that it works on.
#[derive(Debug, Clone, Copy)]
pub struct Transfer<'a> {
    args: Args<'a>,
    /// The image that decides the pixel size, and the destination where that is an image too.
    images: [Option<Image>; 2],
}

impl<'a> Transfer<'a> {
    pub fn new(args: Args<'a>, image_of: impl Fn(ObjectId) -> Option<Image>) -> Self {
        let image = |arg| args.object(arg).and_then(&image_of);
        let target = image(Arg::dst_image);
        Self { args, images: [image(Arg::image).or(image(Arg::src_image)).or(target), target] }
    }

    /// What a copy reads, or a map exposes.
    pub fn source(&self) -> Option<Span> {
        match self.args.action().work()? {
            Work::Copy(place, _) | Work::Map(place) => self.span(place),
            _ => None,
        }
    }

    /// What a copy or a fill writes.
    pub fn destination(&self) -> Option<Span> {
        match self.args.action().work()? {
            Work::Copy(_, place) | Work::Fill(place) => self.span(place),
            _ => None,
        }
    }

    /// Where the bytes of a map lie, given what the map returned.
    pub fn mapped(&self, returned: &Return) -> Option<Layout> {
        let pitches = [Arg::row_pitch, Arg::slice_pitch];
        let pitches = pitches.map(|arg| returned.output(self.args.function, arg).int());
        self.mapped_at(returned.result.int(), pitches)
    }

    /// The same, given the pointer returned and, for an image, the driver's pitches.
    pub fn mapped_at(&self, address: u64, pitches: [u64; 2]) -> Option<Layout> {
        match self.args.action().work()? {
            Work::Map(Place::Image(..)) => {
                self.images[0]?.host_layout(address, self.region()?, pitches)
            }
            Work::Map(place @ Place::Host(_)) => Some(self.span(place)?.layout),
            Work::Map(_) => Layout::linear(address, self.linear_size()?),
            _ => None,
        }
    }

    /// `None` where the arguments describe no bytes: a null pointer, an unknown object, an
    /// overflow.
    pub fn span(&self, place: Place) -> Option<Span> {
        let args = self.args;
        let rect = |corner, row, slice| {
            Layout::rect(args.get(corner).ints()?, self.region()?, args.int(row), args.int(slice))
        };
        let pointer = |arg| Some(args.int(arg)).filter(|&address| address != 0);
        let layout = match place {
            Place::Buffer(_, start) | Place::Variable(_, start) => {
                Layout::linear(args.int(start), self.linear_size()?)
            }
            Place::BufferRect(_, corner, row, slice) => rect(corner, row, slice),
            Place::Image(which, corner) => {
                let image = self.images[usize::from(which == Arg::dst_image)]?;
                image.layout(args.get(corner), self.region()?)
            }
            Place::Host(base) => Layout::linear(pointer(base)?, self.linear_size()?),
            Place::HostRect(base, corner, row, slice) => {
                rect(corner, row, slice)?.moved_by(pointer(base)?)
            }
            Place::HostPixels(base, row, slice) => {
                let pitches = [args.int(row), args.int(slice)];
                self.images[0]?.host_layout(pointer(base)?, self.region()?, pitches)
            }
        }?;
        let mem = if place.is_host() { None } else { Some(args.object(place.base())?) };
        Some(Span { mem, layout })
    }

    fn region(&self) -> Option<[u64; 3]> {
        self.args.get(Arg::region).ints()
    }

    fn linear_size(&self) -> Option<u64> {
        if self.args.function.position(Arg::size).is_some() {
            return Some(self.args.int(Arg::size));
        }
        self.region()?.iter().try_fold(self.images[0]?.pixel, |size, &side| size.checked_mul(side))
    }
}

/// The bytes behind the `host_ptr` of a new buffer or image, were that pointer `address`.
pub fn initial_contents(args: Args<'_>, address: u64) -> Option<Layout> {
    match args.function.position(Arg::size) {
        Some(_) => Layout::linear(address, args.int(Arg::size)),
        None => Image::created_by(args)?.initial_layout(address),
    }
}
