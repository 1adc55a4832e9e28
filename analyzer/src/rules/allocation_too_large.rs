//! One allocation is larger than the device allows.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::Call;
use cltape_format::api::{Flags, names};
use cltape_model::driver::Driver;
use cltape_model::residency::{ProcessId, ran_out_of_memory};
use cltape_model::text::{Count, Size, contrast};
use cltape_model::{Allocation, Command, Device, Effect};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

use super::{Check, Rule};
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site, Standing};

pub(super) const RULE: Rule =
    Rule { name: "allocation-too-large", explanation: include_str!("allocation_too_large.md") };

const REQUESTS_SHOWN: usize = 3;

#[derive(Default)]
pub(super) struct AllocationTooLarge {
    /// The live allocations that are too large for some device and have not been refused yet, by
    /// process and call. Each has the device that it is known to be too large for.
    suspects: FxHashMap<(ProcessId, u64), Option<Rc<Device>>>,
    groups: BTreeMap<OversizeKey, OversizeGroup>,
    unsized_images: u64,
    unlimited: BTreeMap<String, Rc<Device>>,
}

/// What requests must share to be repeats of each other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct OversizeKey {
    device: String,
    limit: u64,
    noun: &'static str,
    is_refused: bool,
    exceeds_device: bool,
}

struct OversizeGroup {
    device: Rc<Device>,
    count: u64,
    /// The largest first, and the earliest among equals.
    requests: Vec<OversizeRequest>,
}

struct OversizeRequest {
    process: ProcessId,
    allocation: Rc<Allocation>,
    size: u64,
    verdict: DriverResponse,
}

enum DriverResponse {
    /// The device is a profile.
    Untried,
    Passed,
    RefusedAtCreation,
    RefusedAtUse(Site),
}

impl Check for AllocationTooLarge {
    fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) => self.request(step, allocation),
                _ if self.suspects.is_empty() => {}
                Effect::Submitted(command) => self.submit(step, command),
                Effect::Freed(allocation) => {
                    let suspect = self.suspects.remove(&(step.id, allocation.call.number));
                    if let Some(device) = suspect.flatten() {
                        self.add(step, allocation, &device, DriverResponse::Passed);
                    }
                }
                _ => {}
            }
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let findings = self.groups.into_iter().map(|(key, group)| group.finding(run, &key));
        report.findings.extend(findings);
        for device in self.unlimited.values() {
            report.gap(&RULE, format!("{device} did not report its largest allocation"));
        }
        if self.unsized_images > 0 {
            let images = Count(self.unsized_images, "image");
            report
                .gap(&RULE, format!("{images} of an unknown format could not be sized or counted"));
        }
    }
}

impl AllocationTooLarge {
    fn request(&mut self, step: &TraceStep, allocation: &Rc<Allocation>) {
        let Some(size) = allocation.size else {
            self.unsized_images += u64::from(allocation.is_granted());
            return;
        };
        let devices = allocation.devices.iter().filter_map(|&id| step.process.device(id));
        for device in devices.clone().filter(|it| it.max_allocation.is_none() && !it.is_profile()) {
            self.unlimited.entry(device.identity.clone()).or_insert_with(|| Rc::clone(device));
        }
        let exceeded = devices.clone().filter(|device| {
            device.is_too_large(size) && !device.is_maximum_lifted_by(allocation.flags)
        });
        let Some(device) = exceeded.max_by_key(|device| device.max_allocation) else { return };
        if !allocation.is_granted() {
            if !is_refused_for_size(&allocation.call) {
                return;
            }
            step.claim(&RULE);
        }
        if device.is_profile() {
            self.add(step, allocation, device, DriverResponse::Untried);
        } else if allocation.is_granted() {
            // While some device of the context can take it, only its use can be at fault.
            let fits_none = devices.clone().all(|device| device.is_too_large(size));
            let key = (step.id, allocation.call.number);
            self.suspects.insert(key, fits_none.then(|| Rc::clone(device)));
        } else {
            self.add(step, allocation, device, DriverResponse::RefusedAtCreation);
        }
    }

    fn submit(&mut self, step: &TraceStep, command: &Command) {
        let Some(device) = step.device_of(command) else { return };
        for (allocation, _) in command.allocations() {
            let (key, size) = ((step.id, allocation.call.number), allocation.size.unwrap_or(0));
            let Some(suspect) = self.suspects.get_mut(&key) else { continue };
            if ran_out_of_memory(&command.call) && device.refuses(size) {
                self.suspects.remove(&key);
                step.claim(&RULE);
                let verdict = DriverResponse::RefusedAtUse(step.site(&command.call));
                self.add(step, allocation, device, verdict);
            } else if device.is_too_large(size) {
                *suspect = Some(Rc::clone(device));
            }
        }
    }

    fn add(
        &mut self,
        step: &TraceStep,
        allocation: &Rc<Allocation>,
        device: &Rc<Device>,
        verdict: DriverResponse,
    ) {
        let size = allocation.size.unwrap_or(0);
        let key = OversizeKey {
            device: device.identity.clone(),
            limit: device.max_allocation.unwrap_or(0),
            noun: allocation.backing.noun(),
            is_refused: !matches!(verdict, DriverResponse::Passed),
            exceeds_device: device.memory.is_some_and(|memory| size > memory),
        };
        let new = || OversizeGroup { device: Rc::clone(device), count: 0, requests: Vec::new() };
        let group = self.groups.entry(key).or_insert_with(new);
        group.count += 1;
        let request =
            OversizeRequest { process: step.id, allocation: Rc::clone(allocation), size, verdict };
        let place = group.requests.partition_point(|other| other.size >= size);
        group.requests.insert(place, request);
        group.requests.truncate(REQUESTS_SHOWN);
    }
}

/// A call that returned null without an error code counts too.
fn is_refused_for_size(call: &Call) -> bool {
    let codes = [cl::CL_INVALID_BUFFER_SIZE, cl::CL_INVALID_IMAGE_SIZE, cl::CL_INVALID_PIPE_SIZE];
    call.succeeded() || ran_out_of_memory(call) || call.error().is_some_and(|c| codes.contains(&c))
}

impl OversizeGroup {
    fn finding(self, run: &MergedRun, key: &OversizeKey) -> Finding {
        let (device, largest) = (&self.device, &self.requests[0]);
        let [size, limit] = contrast([largest.size, key.limit]);
        let message = format!("one {} of {size} exceeds the device's maximum of {limit}", key.noun);
        let severity = if key.is_refused { Severity::Error } else { Severity::Warning };
        let mut finding = Finding::new(&RULE, severity, message);
        finding.count = self.count;
        finding.set_bytes("requested", largest.size, Standing::Measured);
        finding.set_limit("maximum", key.limit, Standing::Reported);
        if let Some(memory) = device.memory {
            finding.figure("device memory", memory, Standing::Reported);
        }

        for OversizeRequest { process, allocation, size, verdict } in &self.requests {
            let flags = names::flags(Flags::MemFlags, allocation.flags);
            let role = format!("asks for {} with flags {flags}", Size(*size));
            finding.cite(Site::new(*process, &allocation.call), role);
            if let DriverResponse::RefusedAtUse(site) = verdict {
                finding.cite(site.clone(), "makes the driver commit it");
            }
        }

        let outcome = match largest.verdict {
            DriverResponse::Untried if !device.refuses(largest.size) => {
                "has been seen to let such a size pass, which the specification does not promise"
            }
            DriverResponse::Untried => "would refuse it, at its creation or at its first use",
            DriverResponse::Passed => "let it pass, which the specification does not promise",
            DriverResponse::RefusedAtCreation => "refused it at once",
            DriverResponse::RefusedAtUse(_) => "refused it only when it was first used",
        };
        finding.note(format!("on {device}, {} {outcome}", device.driver.name));
        if self.requests.iter().any(|request| request.allocation.is_host_backed()) {
            finding.note("the maximum holds for allocations in host memory too");
        }
        let environment = run.process(largest.process).map(|process| &process.facts.environment);
        for (name, value) in environment.into_iter().flatten() {
            finding.notes.extend(explain_variable(device.driver, name, value));
        }
        let is_set = |name| environment.is_some_and(|variables| variables.contains_key(name));
        let caps = device.driver.variables.iter().filter(|variable| variable.caps_allocation);
        for unset in caps.filter(|variable| !is_set(&variable.name)) {
            finding.note(format!("{}, which was not set, {}", unset.name, unset.effect));
        }
        finding.with_help(ways_out(device, key, largest.size))
    }
}

fn explain_variable(driver: &Driver, name: &str, value: &str) -> Option<String> {
    let (reader, variable) = Driver::reading(name)?;
    Some(if reader.name == driver.name {
        format!("{name}={value} {}", variable.effect)
    } else {
        format!("{name}={value} is for {}, and means nothing to {}", reader.name, driver.name)
    })
}

fn ways_out(device: &Device, key: &OversizeKey, size: u64) -> String {
    const STREAM: &str =
        "keep the data in ordinary host memory and pass it through a smaller buffer";
    if key.exceeds_device {
        return format!("this is more than the whole device has; check the size, or {STREAM}");
    }
    let capabilities = device.info.number("CL_DEVICE_SVM_CAPABILITIES").unwrap_or(0);
    let svm = if capabilities & cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0 {
        "; with this device's system SVM, kernels can also use memory from malloc"
    } else {
        "; clSVMAlloc has the same maximum, and only system SVM, which this device lacks, has none"
    };
    let parts = size.div_ceil(key.limit.max(1));
    let lift = device.driver.address_limits.iter().find_map(|it| it.flag.zip(it.option.as_ref()));
    let lift = lift.map(|(flag, option)| {
        format!("use both the memory flag {flag:#x} and the build option {option}, or ")
    });
    format!("{}split it into {parts} or more parts, or {STREAM}{svm}", lift.unwrap_or_default())
}
