//! What must be known of a trace before it is edited.

use std::collections::HashMap;
use std::time::Duration;

use cltape_format::api::Work;
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, Outcome};
use cltape_model::text::Count;
use cltape_model::{Effect, Model};

use crate::Selection;
use crate::programs::{Method, Programs};

#[derive(Default)]
pub struct Survey {
    pub programs: Programs,
    /// How many launches are to be checked.
    pub wanted: u64,
    /// How many more would be, had the recorded driver not refused them.
    pub refused: u64,
    /// The number of the last call that must be replayed.
    pub last_call: u64,
    /// The most memory that one launch can write.
    pub largest: u64,
    pub lacks_data: bool,
    /// How long the longest call took that returned.
    pub longest_call: Duration,
    /// Whether the recorded run ended in a call.
    pub is_unfinished: bool,
}

/// Whether a driver has refused it. One that never returned is tried again.
pub fn is_refused(call: &Call) -> bool {
    call.error().is_some()
}

impl Survey {
    /// The gap that refused launches leave, if there are any.
    pub fn refusals(&self) -> Option<(String, String)> {
        let count = Count(self.refused, "launch");
        let message = format!("the recorded driver had refused {count}; `cltape analyze` says why");
        (self.refused > 0).then(|| ("refused launches".into(), message))
    }

    pub fn of(trace: &Trace, selection: &Selection<'_>) -> Self {
        let (mut survey, mut model, mut effects) = (Self::default(), Model::bounded(), Vec::new());
        let mut devices = HashMap::new();
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            match &event.kind {
                EventKind::Enter(call) => match call.outcome {
                    Outcome::Returned { time, .. } => {
                        let took = Duration::from_nanos(time.saturating_sub(call.entered()));
                        survey.longest_call = survey.longest_call.max(took);
                    }
                    Outcome::Unfinished | Outcome::Lost => survey.is_unfinished = true,
                },
                EventKind::Fact(fact) => {
                    if let Fact::Context(facts) = &**fact {
                        devices.insert((event.process, facts.context), facts.devices.clone());
                    }
                }
                EventKind::Exit(_) | EventKind::Ended(_) => {}
            }
            match effects.first() {
                Some(Effect::Built(build)) if build.call.succeeded() => {
                    let context =
                        build.call.args().subject().and_then(|id| process.objects.context_of(id));
                    let devices =
                        context.and_then(|context| devices.get(&(event.process, context)));
                    survey.programs.add_build(
                        trace,
                        build,
                        (event.process, process),
                        devices.map_or(&[], |it| it),
                    );
                }
                Some(Effect::Submitted(command)) if is_refused(&command.call) => {
                    survey.refused +=
                        command.launches.iter().filter(|it| selection.contains(it)).count() as u64;
                }
                Some(Effect::Submitted(command)) => {
                    for launch in &command.launches {
                        let is_wanted = selection.contains(launch);
                        survey.programs.add_launch(launch, is_wanted);
                        if let Some(build) =
                            launch.kernel.build.as_ref().filter(|_| command.work == Work::Run)
                        {
                            survey.programs.lower(
                                build.call.number,
                                Method::Nothing,
                                "a command buffer launches kernels of its program",
                            );
                        }
                        if is_wanted {
                            let written =
                                command.accesses.iter().filter(|access| access.mode.writes());
                            let bytes = written
                                .map(|access| access.layout.bytes())
                                .fold(0, u64::saturating_add);
                            survey.wanted += 1;
                            // A later call may set the user event that it waits for.
                            let can_end = selection.is_narrow() && !process.has_gated_commands();
                            survey.last_call = if can_end { command.call.number } else { u64::MAX };
                            survey.largest = survey.largest.max(bytes);
                            survey.lacks_data |= process.facts.no_data;
                        }
                    }
                }
                _ => {}
            }
        }
        survey
    }
}
