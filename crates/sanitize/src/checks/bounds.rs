//! `out-of-bounds` and `misaligned-access`.

use cltape_analyzer::kernel_rules::{MISALIGNED_ACCESS, OUT_OF_BOUNDS};
use cltape_analyzer::{Finding, Severity};
use cltape_model::dimensions;
use cltape_model::text::{Count, Grouped};

use super::Logged;

const CHECK_INDEX: &str =
    "test the index before the access, or give the memory the size that the kernel expects";

pub fn outside(logged: &Logged<'_>) -> Finding {
    let Logged { record, site, object, kernel, .. } = *logged;
    let ([offset, size, limit], action) = (record.values, site.action);
    let Some(object) = object else {
        let message = format!(
            "kernel `{kernel}` {action}s at address {offset:#x}, which is in none of its buffers"
        );
        return Finding::new(&OUT_OF_BOUNDS, Severity::Error, message)
            .with_source(site.quote(format!("{action}s {}", Count(size, "byte"))))
            .with_help(
                "find where this pointer was made: it is null, stale, or far from its buffer",
            );
    };
    let (name, (element, element_size)) = (&object.name, &object.element);
    let length = limit / (*element_size).max(1);
    let extent = match object.inner_lengths.iter().product::<u64>() {
        _ if limit == 0 => "is NULL".to_owned(),
        _ if length * element_size != limit => format!("has {}", Count(limit, "byte")),
        0 | 1 => format!("has {}", Count(length, "element")),
        row => format!(
            "has {} elements",
            dimensions(&[&[length / row], &object.inner_lengths[..]].concat())
        ),
    };
    let what = match offset < limit {
        _ if length * element_size != limit => {
            format!("{} at byte {} of `{name}`", Count(size, "byte"), offset as i64)
        }
        true => format!("{} from {} on", Count(size, "byte"), logged.element()),
        false => logged.element(),
    };
    let label = match (offset as i64, offset.saturating_sub(limit)) {
        (before @ ..0, _) => {
            format!("starts {} before `{name}`", Count(before.unsigned_abs(), "byte"))
        }
        _ if offset < limit => {
            let beyond = size.saturating_sub(limit - offset);
            format!("ends {} after `{name}`", Count(beyond, "byte"))
        }
        (_, 0) => format!("just after the end of `{name}`"),
        (_, beyond) => format!("{} after the end of `{name}`", Count(beyond, "byte")),
    };
    let message = format!("kernel `{kernel}` {action}s {what}, but `{name}` {extent}");
    let mut finding = Finding::new(&OUT_OF_BOUNDS, Severity::Error, message);
    finding.note(format!(
        "`{name}` is {} of `{element}` in {} memory, and the access is of {} at offset {}",
        Count(limit, "byte"),
        object.space,
        Count(size, "byte"),
        offset as i64
    ));
    finding.with_source(site.quote(label)).with_help(CHECK_INDEX)
}

pub fn outside_member(&Logged { record, site, kernel, .. }: &Logged<'_>) -> Finding {
    let (noun, label) = match site.action {
        "component" => ("component", "leaves the vector"),
        _ => ("element", "leaves this member of a struct"),
    };
    let ([index, count, _], array) = (record.values, &site.subject);
    let (index, count) = (index as i64, Count(count, noun));
    let message = format!("kernel `{kernel}` uses index {index} of `{array}`, which has {count}");
    Finding::new(&OUT_OF_BOUNDS, Severity::Error, message)
        .with_source(site.quote(label))
        .with_help(CHECK_INDEX)
}

pub fn outside_image(&Logged { record, site, kernel, .. }: &Logged<'_>) -> Finding {
    let [[x, y], [width, height], [z, depth]] =
        record.values.map(|pair| [pair as u32, (pair >> 32) as u32]);
    let axes = if (z, depth) != (0, 1) {
        3
    } else if (y, height) != (0, 1) {
        2
    } else {
        1
    };
    let pixel = [x, y, z].map(|it| (it as i32).to_string())[..axes].join(", ");
    let (size, image) = (dimensions(&[width, height, depth].map(u64::from)[..axes]), &site.subject);
    let message = format!(
        "kernel `{kernel}` {}s pixel ({pixel}) of `{image}`, whose size is {size}",
        site.action
    );
    Finding::new(&OUT_OF_BOUNDS, Severity::Error, message)
        .with_source(site.quote("outside the image"))
        .with_help(
            "test the coordinates before the access; to read at the border, \
             use a sampler that clamps",
        )
}

pub fn misaligned(&Logged { record, site, object, kernel, .. }: &Logged<'_>) -> Finding {
    let (action, alignment) = (site.action, site.alignment);
    let (offset, name) = (Grouped(record.values[0]), object.map(|it| format!(" of `{}`", it.name)));
    let message = format!(
        "kernel `{kernel}` {action}s at byte {offset}{}, which is no multiple \
         of {alignment}",
        name.unwrap_or_default()
    );
    Finding::new(&MISALIGNED_ACCESS, Severity::Error, message)
        .with_source(site.quote(format!("needs an address that is a multiple of {alignment}")))
        .with_help(
            "use `vloadn` and `vstoren` on the smaller type, or pad the data \
             so that the offset fits",
        )
}
