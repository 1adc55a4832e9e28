//! Devices and profiles, in words.

use std::io::Write;
use std::iter;

use cltape_format::api::Version;
use cltape_format::device::{Commit, DeviceInfo, Property};
use cltape_format::device_limits::Limit;
use cltape_format::features::Feature;
use cltape_model::profile::{BufferPlace, Ceiling, PrivateReserve, Probed, Profile};
use cltape_model::text::{Grouped, Printable, Size};
use tabwriter::TabWriter;

/// A few lines for each of this machine's devices.
pub fn in_brief(devices: &[Profile]) -> String {
    let describe = |Profile { info, .. }: &Profile| {
        let size = |bytes: Option<u64>| bytes.map_or("unknown".to_owned(), |b| Size(b).to_string());
        format!(
            "{}:{}  {}\n     {}\n     memory {}, one allocation {}\n",
            info.platform_index,
            info.index,
            Printable(info.name()),
            driver(info),
            size(info.global_memory()),
            size(info.max_allocation()),
        )
    };
    devices.iter().map(describe).collect()
}

/// A line for each profile.
pub fn table(profiles: &[Profile]) -> String {
    const LIMITS: [Limit; 4] =
        [Limit::GlobalMemory, Limit::Allocation, Limit::LocalMemory, Limit::GroupSize];
    let head = "Name\tCard\tMemory\tOne allocation\tLocal\tGroup".to_owned();
    let row = |profile: &Profile| {
        let cell = |limit: Limit| match profile.info.number(limit.name()) {
            Some(bytes) if is_in_bytes(limit.name()) => Size(bytes).to_string(),
            Some(figure) => Grouped(figure).to_string(),
            None => "?".to_owned(),
        };
        format!("{}\t{}\t{}", profile.name, profile.info.card_name(), LIMITS.map(cell).join("\t"))
    };
    columns(iter::once(head).chain(profiles.iter().map(row)))
}

/// All that matters to rules: the figures, those that are lacking, and where they come from.
pub fn in_full(profiles: &[Profile]) -> String {
    let describe = |profile: &Profile| {
        let Profile { info, sources, probed, .. } = profile;
        let mut text = Printable(profile.info.card_name()).to_string();
        if profile.info.card_name() != info.name() {
            text += &format!(" ({})", Printable(info.name()));
        }
        text += &format!("\n  {}\n\n", driver(info));
        let figures = info.properties.iter().filter_map(|(name, value)| {
            // One long name in a stranger's file must not pad every line.
            let (label, figure) = (Printable(name).to_string(), figure(name, value)?);
            Some(format!("  {label}{}{figure}", if label.len() > 48 { "  " } else { "\t" }))
        });
        text += &columns(figures);
        let sources = sources.iter().map(|source| match sources.len() {
            1 => format!("  {}\n", source.origin),
            _ => format!("  {}\n    {}\n", source.origin, source.figures.join(", ")),
        });
        let sections = [
            ("Features", features(info)),
            ("Lacking", profile.lacking().iter().map(|name| format!("  {name}\n")).collect()),
            ("Probed", measurements(probed)),
            ("Sources", sources.collect()),
        ];
        for (title, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
            text += &format!("\n{title}:\n{body}");
        }
        text
    };
    profiles.iter().map(describe).collect()
}

/// What the device has, what it has not, and what is not known.
fn features(info: &DeviceInfo) -> String {
    const SHOWN: [Feature; 12] = [
        Feature::Standard(Version(2, 0)),
        Feature::Standard(Version(3, 0)),
        Feature::Extension("cl_khr_fp64"),
        Feature::Extension("cl_khr_fp16"),
        Feature::Images,
        Feature::Svm(opencl_sys::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER),
        Feature::Svm(opencl_sys::CL_DEVICE_SVM_FINE_GRAIN_BUFFER),
        Feature::Pipes,
        Feature::Il,
        Feature::SubGroups,
        Feature::NonUniformGroups,
        Feature::OutOfOrderQueues,
    ];
    let rows = [("yes", Some(true)), ("no", Some(false)), ("unknown", None)].into_iter();
    columns(rows.filter_map(|(label, answer)| {
        let features = SHOWN.iter().filter(|&&feature| info.has(feature) == answer);
        let names: Vec<_> = features.map(Feature::to_string).collect();
        (!names.is_empty()).then(|| format!("  {label}\t{}", names.join(", ")))
    }))
}

/// A line for each thing that a probe has found.
pub fn measurements(probed: &Probed) -> String {
    let ceilings = [("one buffer", &probed.allocation), ("all buffers", &probed.total)];
    let ceilings = ceilings.into_iter().flat_map(|(subject, ceilings)| {
        ceilings.iter().map(move |(&placement, found)| {
            (format!("{subject}{}", flag(placement)), Some(ceiling(found)))
        })
    });
    let commit = |commit| match commit {
        Commit::AtCreation => "when a buffer is created".to_owned(),
        Commit::AtFirstUse => "when a command first uses a buffer".to_owned(),
    };
    let reserve = |PrivateReserve { included, threads }| {
        format!("(bytes of a work-item - {}) x {}", Grouped(included), Grouped(threads))
    };
    let others = [
        ("memory is committed", probed.commit.map(commit)),
        ("a context takes", probed.context_reserve.map(|bytes| Size(bytes).to_string())),
        ("private array", probed.private_array.as_ref().map(ceiling)),
        ("reserve for it", probed.private_reserve.map(reserve)),
    ];
    let rows = ceilings.chain(others.map(|(subject, found)| (subject.to_owned(), found)));
    columns(rows.filter_map(|(subject, found)| Some(format!("  {subject}\t{}", found?))))
}

fn flag(placement: BufferPlace) -> &'static str {
    match placement {
        BufferPlace::Device => "",
        BufferPlace::AllocHostPtr => ", CL_MEM_ALLOC_HOST_PTR",
        BufferPlace::UseHostPtr => ", CL_MEM_USE_HOST_PTR",
        BufferPlace::CopyHostPtr => ", CL_MEM_COPY_HOST_PTR",
    }
}

fn ceiling(Ceiling { bytes, refusal }: &Ceiling) -> String {
    let Some(refusal) = refusal else { return format!("at least {}", Size(*bytes)) };
    let attempt = match refusal.bytes.saturating_sub(*bytes) {
        1 => "one byte".to_owned(),
        more => Size(more).to_string(),
    };
    format!("{}; with {attempt} more, {}", Size(*bytes), refusal.cause())
}

fn driver(info: &DeviceInfo) -> String {
    let version = info.version().map(|version| format!(", OpenCL {version}")).unwrap_or_default();
    let driver = info.text("CL_DRIVER_VERSION").unwrap_or("unknown");
    format!("{}{version}, driver {}", Printable(info.platform_name()), Printable(driver))
}

fn is_in_bytes(name: &str) -> bool {
    ["MEM_SIZE", "ALLOC_SIZE", "CONSTANT_BUFFER_SIZE"].iter().any(|ending| name.ends_with(ending))
}

fn figure(name: &str, value: &Property) -> Option<String> {
    const TYPES: [(u64, &str); 3] = [
        (opencl_sys::CL_DEVICE_TYPE_CPU, "CPU"),
        (opencl_sys::CL_DEVICE_TYPE_GPU, "GPU"),
        (opencl_sys::CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
    ];
    Some(match *value {
        Property::Text(_) => return None,
        Property::Number(bytes) if is_in_bytes(name) => {
            format!("{} ({})", Grouped(bytes), Size(bytes))
        }
        Property::Number(bits) if name == "CL_DEVICE_TYPE" => {
            let types = TYPES.iter().filter(|&(bit, _)| bits & bit != 0);
            types.map(|&(_, name)| name).collect::<Vec<_>>().join(", ")
        }
        Property::Number(id) if name == "CL_DEVICE_VENDOR_ID" => format!("{id:#x}"),
        Property::Number(figure) => Grouped(figure).to_string(),
        Property::Numbers(ref figures) => format!("{figures:?}"),
    })
}

/// Aligns the cells, which tabs separate.
fn columns(mut rows: impl Iterator<Item = String>) -> String {
    let mut table = TabWriter::new(Vec::new());
    rows.try_for_each(|row| writeln!(table, "{row}")).expect("a vector takes all");
    String::from_utf8_lossy(&table.into_inner().expect("a vector takes all")).into_owned()
}
