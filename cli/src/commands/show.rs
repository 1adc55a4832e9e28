//! `cltape show`

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use cltape_inspect::launches::{LaunchList, LaunchName};
use cltape_inspect::show::{LaunchView, ShowOptions, show};
use cltape_model::Element;
use cltape_model::text::Count;

use crate::editing::SourcesOption;
use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::output::{self, Format};
use crate::replaying::{OneDevice, Progress};
use crate::{TROUBLE, ranges, traces};

/// List the launches, or show the data of one
///
/// Bytes that the trace holds need no device. For the others it replays the trace up to the launch,
/// on Linux in a sandbox. With --device or --sources, all are computed anew.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape show run.cltape
  cltape show run.cltape --launch 412
  cltape show run.cltape --launch blur:3 --arg out --width 640 -o out.png")]
pub struct Args {
    /// The trace to look into
    trace: PathBuf,
    /// The launch to show: its number, or KERNEL:N for that kernel's Nth
    #[arg(long)]
    launch: Option<LaunchName>,
    /// Show only this argument, by its name or its index
    #[arg(long, value_name = "NAME", requires = "launch")]
    arg: Option<String>,
    /// Show memory as it was before the launch
    #[arg(long, requires = "launch")]
    before: bool,
    /// Show these elements: `7`, `10..20` (both included), `10..` or `..20`
    #[arg(long, value_name = "RANGE", requires = "arg", value_parser = ranges::elements)]
    elements: Option<RangeInclusive<u64>>,
    /// Read the bytes as this type, such as `uint` or `half4`
    #[arg(long = "as", value_name = "TYPE", requires = "arg", value_parser = parse_type)]
    read_as: Option<(String, Element)>,
    /// Write the argument to a .npy file, or to a .png with NaNs in magenta
    #[arg(short, long, value_name = "FILE", requires = "arg")]
    output: Option<PathBuf>,
    /// The elements in a row of that file [default: for a .png, a fitting launch's width]
    #[arg(long, value_name = "N", requires = "output")]
    width: Option<NonZeroU64>,
    /// List the launches of this kernel
    #[arg(long, value_name = "NAME", conflicts_with = "launch")]
    kernel: Option<String>,
    /// List every launch, however many there are
    #[arg(long, conflicts_with = "launch")]
    all: bool,
    #[command(flatten)]
    sources: SourcesOption,
    #[command(flatten)]
    device: OneDevice,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn parse_type(name: &str) -> Result<(String, Element), &'static str> {
    let element = Element::named(name).map(|element| (element.to_string(), element));
    element.ok_or("give one of OpenCL C's numbers or vectors, such as uchar, int, half or float4")
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let _cleanup = DraftCleanup::on_interrupt();
    let file = args.output.as_deref().map(|path| plan(path, &args.trace)).transpose()?;
    let open = args.sources.open(&args.trace)?;
    let Some(launch) = &args.launch else {
        let list = LaunchList::of(open.trace(), args.kernel.as_deref(), args.all);
        traces::report_flaws(&open.recorded);
        let list = list?;
        return args.format.print(&list, &list).map(|()| ExitCode::SUCCESS);
    };
    let options = ShowOptions {
        launch,
        argument: args.arg.as_deref(),
        before: args.before,
        elements: args.elements.clone(),
        read_as: args.read_as.as_ref(),
    };
    let view =
        show(open.replayer(&args.device.options(&args.trace)?, &Progress::default()), &options);
    traces::report_flaws(&open.recorded);
    let view = view?;
    match (file, &view.missing) {
        (Some(_), Some(missing)) => bail!("{missing}"),
        (Some(file), None) => write(&view, file, args.width.map(u64::from))?,
        (None, _) => {}
    }
    if args.output.is_none() || args.format == Format::Json {
        args.format.print(&view, &view)?;
    }
    view.missing.iter().for_each(output::remark);
    Ok(if view.missing.is_some() { TROUBLE.into() } else { ExitCode::SUCCESS })
}

fn plan(path: &Path, trace: &Path) -> anyhow::Result<NewFile> {
    let kind = match path.extension().map(|it| it.to_ascii_lowercase()) {
        Some(extension) if extension == "npy" => FileKind::Array,
        Some(extension) if extension == "png" => FileKind::Picture,
        _ => bail!("{} must end in .npy or .png, which says what to write", path.display()),
    };
    NewFile::plan(path, kind, &[trace])
}

fn write(view: &LaunchView, file: NewFile, width: Option<u64>) -> anyhow::Result<()> {
    let argument = &view.arguments[0];
    let (name, origin) = (&argument.name, argument.origin.as_deref().unwrap_or_default());
    let array = argument.array.as_ref().with_context(|| match argument.uninitialized {
        true => format!("`{name}` has no contents: nothing has written it yet"),
        false => format!("`{name}` is no buffer or image, but {}", argument.description),
    })?;
    let bytes = match file.kind {
        FileKind::Picture => array.to_png(width, &view.global_size)?,
        _ => array.to_npy(width)?,
    };
    let remark = format!(
        "wrote {}: {} of `{name}`, {origin}",
        file.path().display(),
        Count(array.count(), "element")
    );
    file.write(&bytes)?;
    output::remark(remark);
    Ok(())
}
