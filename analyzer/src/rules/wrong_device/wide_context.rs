//! Contexts that hold a device which never gets a queue.

use std::collections::BTreeMap;

use cltape_format::ObjectId;
use cltape_format::api::{Action, Arg, ObjectType};
use cltape_format::record::Fact;
use cltape_model::residency::ProcessId;
use cltape_model::text::{Size, list};
use cltape_model::{DeviceId, Effect, Objects};

use super::{RULE, THRESHOLD};
use crate::accesses::note_if_incomplete;
use crate::run::{MergedRun, TraceStep};
use crate::{Finding, Severity, Site, Standing};

#[derive(Default)]
pub(super) struct WideContexts {
    /// Those in which some device has no queue so far.
    open: BTreeMap<(ProcessId, ObjectId), ContextUse>,
    /// The first to have ended so, with how many did, by their devices without a queue.
    ended: BTreeMap<Vec<DeviceId>, (ContextUse, u64)>,
}

struct ContextUse {
    created: Site,
    without_queue: Vec<DeviceId>,
    /// Of all its allocations.
    bytes: u64,
    first_launch: Option<(Site, DeviceId)>,
}

impl WideContexts {
    pub fn observe(&mut self, step: &TraceStep) {
        let objects = &step.process.objects;
        if let Some(Fact::Context(facts)) = step.fact()
            && let devices @ [_, _, ..] = objects.devices_of(facts.context)
            && let Some(created) = objects.get(facts.context).and_then(|context| context.created)
        {
            let (created, without_queue) = (Site::stamped(step.id, created), devices.to_vec());
            let context = ContextUse { created, without_queue, bytes: 0, first_launch: None };
            self.open.insert((step.id, facts.context), context);
        } else if !self.open.is_empty() {
            self.follow(step, objects);
        }
    }

    fn follow(&mut self, step: &TraceStep, objects: &Objects) {
        let key = |object: Option<ObjectId>| Some((step.id, objects.context_of(object?)?));
        if let Some(call) = step.entered().filter(|call| call.action() == Action::CreateQueue)
            && let Some(queue) = call.result().object()
            && let Some(key) = key(Some(queue))
            && let Some(context) = self.open.get_mut(&key)
        {
            context.without_queue.retain(|&device| Some(device) != objects.device_of(queue));
            if context.without_queue.is_empty() {
                self.open.remove(&key);
            }
        }
        if let Some((command, device)) = step.accepted.filter(|(it, _)| !it.launches.is_empty())
            && let Some(context) = key(command.queue).and_then(|key| self.open.get_mut(&key))
        {
            context.first_launch.get_or_insert_with(|| (step.site(&command.call), device.id));
        }
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) if allocation.is_granted() => {
                    let key = key(allocation.call.args().object(Arg::context));
                    if let Some(context) = key.and_then(|key| self.open.get_mut(&key)) {
                        context.bytes = context.bytes.saturating_add(allocation.size.unwrap_or(0));
                    }
                }
                Effect::Ended(id, ObjectType::Context) => {
                    if let Some(context) = self.open.remove(&(step.id, *id)) {
                        self.close(context);
                    }
                }
                _ => {}
            }
        }
    }

    fn close(&mut self, context: ContextUse) {
        if context.bytes >= THRESHOLD && context.first_launch.is_some() {
            self.ended.entry(context.without_queue.clone()).or_insert((context, 0)).1 += 1;
        }
    }

    pub fn findings(mut self, run: &MergedRun) -> impl Iterator<Item = Finding> {
        std::mem::take(&mut self.open).into_values().for_each(|context| self.close(context));
        let found = self.ended.into_values();
        found.filter_map(|(context, count)| Some(Finding { count, ..context.finding(run)? }))
    }
}

impl ContextUse {
    fn finding(self, run: &MergedRun) -> Option<Finding> {
        let (process, (launch, used)) = (self.created.process_id(), self.first_launch?);
        let unused = list(self.without_queue.iter().map(|id| format!("device {id}")), 4);
        let message = format!(
            "a context with {} holds {unused} without a queue, and computes on device {used}",
            Size(self.bytes)
        );
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.set_bytes("allocations", self.bytes, Standing::Measured);
        finding.cite(self.created, "creates it");
        finding.cite(launch, format!("runs a kernel on device {used}"));
        finding.note(
            "a driver may take memory on every device of a context, build for each, and put a new \
             buffer on the first",
        );
        note_if_incomplete(&mut finding, run, process);
        Some(finding.with_help("create the context with only the devices that it uses"))
    }
}
