//! `cltape devices`.

use std::process::ExitCode;

use cltape_format::device::DeviceInfo;
use cltape_model::profile::LISTING_VERSION;
use cltape_model::text::{Printable, Size};
use cltape_replay::{Device, OpenCl};
use serde::Serialize;

use crate::output::{self, Format};

/// List this machine's OpenCL devices
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape devices --format json > my-card.json")]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Listing<'a> {
    /// So that a stored listing can be told from those of later layouts.
    version: u64,
    devices: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    id: String,
    name: &'a str,
    platform: &'a str,
    #[serde(flatten)]
    info: &'a DeviceInfo,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let opencl = OpenCl::load()?;
    let devices = opencl.devices().iter();
    match args.format {
        Format::Text => output::print(devices.map(describe).collect::<String>())?,
        Format::Json => {
            let entries = devices.map(|device @ Device { info, .. }| Entry {
                id: device.id(),
                name: info.name(),
                platform: info.platform_name(),
                info,
            });
            output::print_json(&Listing { version: LISTING_VERSION, devices: entries.collect() })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(device: &Device) -> String {
    let info = &device.info;
    let size = |bytes: Option<u64>| bytes.map_or("unknown".to_owned(), |b| Size(b).to_string());
    let version = info.version().map(|version| format!(", OpenCL {version}")).unwrap_or_default();
    format!(
        "{}  {}\n     {}{version}, driver {}\n     memory {}, one allocation {}\n",
        device.id(),
        Printable(info.name()),
        Printable(info.platform_name()),
        Printable(info.text("CL_DRIVER_VERSION").unwrap_or("unknown")),
        size(info.global_memory()),
        size(info.max_allocation()),
    )
}
