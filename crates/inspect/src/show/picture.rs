//! An array as a PNG image.

use std::io;

use cltape_model::{Field, Number, Scalar};
use opencl_sys as cl;

use super::Array;
use super::statistics::Statistics;
use crate::{Error, Result};

/// The text by which cltape knows its own pictures again.
pub const SOFTWARE: (&str, &str) = ("Software", "cltape");

const NAN: [u8; 3] = [255, 0, 255];
const INFINITE: [u8; 3] = [0, 255, 255];

impl Array {
    /// One number is a grey, and two to four are red, green and blue. The least is black and the
    /// greatest white, but bytes stay as they are. Slices stand one below the other. A buffer with
    /// an element for each work-item of a launch in two or three dimensions has that launch's width.
    pub fn to_png(&self, width: Option<u64>, global_size: &[u64]) -> Result<Vec<u8>> {
        let items = global_size.iter().try_fold(1_u64, |all, &size| all.checked_mul(size));
        let fits_launch =
            global_size.len() > 1 && items == Some(self.count()) && self.image.is_none();
        let width = width.or(fits_launch.then(|| global_size[0]));
        let refusal = |why: &str| Error::Request(why.to_owned());
        let (&[field @ Field { count: 1..=4, .. }], []) =
            (&self.element.fields[..], &self.element.names[..])
        else {
            return Err(refusal(
                "a pixel has one to four numbers of one type; choose one with --as",
            ));
        };
        let [_, .., width] = self.shape(width)?[..] else {
            return Err(refusal("a buffer has no rows of its own; give their length with --width"));
        };
        let channels: &[usize] = match (field.count, self.image.map(|image| image.channel_order)) {
            (1, _) => &[0, 0, 0],
            (2, _) => &[0, 1],
            (4, Some(cl::CL_BGRA | cl::CL_sBGRA)) => &[2, 1, 0],
            (4, Some(cl::CL_ARGB)) => &[1, 2, 3],
            (4, Some(cl::CL_ABGR)) => &[3, 2, 1],
            _ => &[0, 1, 2],
        };
        let size = field.scalar.size() as usize;
        let colours =
            |pixel| channels.iter().map(move |at| Number::at(pixel, at * size, field.scalar));
        let (least, greatest) = match field.scalar {
            Scalar::Unsigned(1) => (0.0, 255.0),
            _ => Statistics::of(|| self.elements().flat_map(colours)).bounds(),
        };
        let pixels = self.elements().flat_map(|pixel| {
            let mut rgb = [0; 3];
            for (channel, number) in rgb.iter_mut().zip(colours(pixel)) {
                *channel = ((number.value() - least) / (greatest - least) * 255.0).round() as u8;
            }
            let has = |test: fn(f64) -> bool| field.numbers(pixel).map(Number::value).any(test);
            [(f64::is_nan as fn(_) -> _, NAN), (f64::is_infinite, INFINITE)]
                .into_iter()
                .find_map(|(test, mark)| has(test).then_some(mark))
                .unwrap_or(rgb)
        });
        let extents = [width, self.count() / width].map(u32::try_from);
        let [Ok(width @ 1..), Ok(height @ 1..)] = extents else {
            return Err(refusal("no picture has that size"));
        };
        Ok(encode(width, height, &pixels.collect::<Vec<_>>()).map_err(io::Error::other)?)
    }
}

fn encode(width: u32, height: u32, rgb: &[u8]) -> std::result::Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.add_text_chunk(SOFTWARE.0.into(), SOFTWARE.1.into())?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    writer.finish()?;
    Ok(file)
}
