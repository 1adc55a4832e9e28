//! A buffer or a fill is too large for the addresses that a device or its driver works with.

use cltape_format::api::Work;
use cltape_model::driver::{AddressLimit, Addressed, Known};
use cltape_model::text::Size;
use cltape_model::{Allocation, Command, Device, Effect};

use super::{Check, Rule, allocation_too_large};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site, Standing};

pub(super) const RULE: Rule =
    Rule { name: "address-limit", explanation: include_str!("address_limit.md") };

/// No driver is known to break below this.
const LOWEST_LIMIT: u64 = i32::MAX as u64;
const REACH_OF_32_BITS: u64 = u32::MAX as u64;

#[derive(Default)]
pub(super) struct Addresses {
    /// By the device's identity, and the help that is given.
    found: Repeats<(String, Option<String>)>,
    /// By the device's identity, the buffers that `allocation-too-large` reports too.
    too_large: Repeats<String>,
}

impl Check for Addresses {
    fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) => self.request(step, allocation),
                Effect::Submitted(command) => self.submit(step, command),
                _ => {}
            }
        }
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        report.findings.extend(self.found.findings());
        if !report.rules.contains(&allocation_too_large::RULE.name) {
            report.findings.extend(self.too_large.findings());
        }
    }
}

impl Addresses {
    fn request(&mut self, step: &TraceStep, allocation: &Allocation) {
        let Some(size) = allocation.size.filter(|&size| size > LOWEST_LIMIT) else { return };
        let devices = allocation.devices.iter().filter_map(|&id| step.process.device(id));
        for device in devices.filter(|device| allocation.is_granted() || device.is_profile()) {
            let lacks_flag = |flag| allocation.flags & flag == 0;
            let finding = match passed(device, Addressed::Buffer, size) {
                _ if size > REACH_OF_32_BITS && has_32_bits(device) => beyond_32_bits(device, size),
                Some(limit) if device.is_profile() && limit.flag.is_some_and(lacks_flag) => {
                    let mut finding = breakage(device, limit, size);
                    finding.notes = vec![format!("on {device}, it is refused without the flag")];
                    if device.is_too_large(size) {
                        finding.cite(step.site(&allocation.call), "creates it");
                        self.too_large.add(device.identity.clone(), || finding);
                        continue;
                    }
                    finding
                }
                Some(limit) if limit.flag.is_none_or(lacks_flag) => breakage(device, limit, size),
                _ => continue,
            };
            self.add(device, finding, step.site(&allocation.call), "creates it");
        }
    }

    fn submit(&mut self, step: &TraceStep, command: &Command) {
        for (allocation, access) in command.allocations() {
            let size = access.layout.bytes();
            let Some(device) = step.device_of(command).filter(|_| size > LOWEST_LIMIT) else {
                continue;
            };
            let site = || step.site(&command.call);
            let is_fill = matches!(command.work, Work::Fill(_));
            if is_fill && let Some(limit) = passed(device, Addressed::Fill, size) {
                self.add(device, breakage(device, limit, size), site(), "fills it");
            }
            let Some(through) = access.through else { continue };
            let kernel = &command.launches[through.launch].kernel;
            // Without the flag it has been reported at its creation.
            let lacks_option = |limit: &&Known<AddressLimit>| {
                let (option, build) = (limit.option.as_deref(), kernel.build.as_deref());
                limit.flag.is_some_and(|flag| allocation.flags & flag != 0)
                    && option.zip(build).is_some_and(|(option, build)| build.lacks_option(option))
            };
            if let Some(limit) = passed(device, Addressed::Buffer, size).filter(lacks_option) {
                let mut finding = breakage(device, limit, size);
                finding.message += &format!(": kernel `{}` is not built for it", kernel.name);
                finding.kernel = Some(kernel.name.to_string());
                self.add(device, finding, site(), "gives it to the kernel");
            }
        }
    }

    fn add(&mut self, device: &Device, mut finding: Finding, site: Site, role: &str) {
        finding.cite(site, role);
        self.found.add((device.identity.clone(), finding.help.clone()), || finding);
    }
}

fn has_32_bits(device: &Device) -> bool {
    device.info.number("CL_DEVICE_ADDRESS_BITS") == Some(32)
}

/// The limit of the device's driver that so many bytes pass.
fn passed(device: &Device, of: Addressed, size: u64) -> Option<&'static Known<AddressLimit>> {
    device.driver.address_limits.iter().find(|limit| {
        // A device that promises larger buffers has no need of the flag.
        let is_outgrown =
            limit.last_generation.is_some_and(|last| device.generation() > Some(last))
                || limit.flag.is_some() && device.max_allocation > Some(limit.most);
        limit.of == of && size > limit.most && !is_outgrown
    })
}

fn beyond_32_bits(device: &Device, size: u64) -> Finding {
    let message = format!("a buffer of {} is beyond the reach of 32-bit addresses", Size(size));
    let mut finding = Finding::new(&RULE, Severity::Error, message);
    finding.set_bytes("requested", size, Standing::Measured);
    finding.set_limit("addressable", REACH_OF_32_BITS, Standing::Reported);
    finding.note(format!("CL_DEVICE_ADDRESS_BITS is 32 on {device}"));
    finding.with_help("work through the data in parts of less than 4 GiB")
}

fn breakage(device: &Device, limit: &Known<AddressLimit>, size: u64) -> Finding {
    let noun = if limit.of == Addressed::Fill { "fill" } else { "buffer" };
    let (driver, most) = (&device.driver.name, Size(limit.most));
    let message = format!("a {noun} of {} passes the {most} that {driver} can address", Size(size));
    let severity = if limit.is_sure() { Severity::Error } else { Severity::Warning };
    let mut finding = Finding::new(&RULE, severity, message);
    finding.set_bytes(noun, size, Standing::Measured);
    finding.set_limit("addressable", limit.most, Standing::Estimated);
    finding.note(format!("beyond that, on {device}, it {} ({})", limit.beyond, limit.basis));
    let lift = limit.flag.zip(limit.option.as_ref()).map(|(flag, option)| {
        format!(", or use both the memory flag {flag:#x} and the build option {option}")
    });
    let lift = lift.unwrap_or_default();
    finding.with_help(format!("split the {noun} into parts below {most}{lift}"))
}
