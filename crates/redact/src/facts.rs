//! What is kept of each fact and note, field by field.

use std::io;

use cltape_edit::Sink;
use cltape_format::facts::{
    Build, Callback, Context, Device, Done, End, Headers, Kernel, KernelDetails, KernelFigures,
    Process, Refill, Repeated, Resumed, Snapshot, Timing, UnknownFunction,
};
use cltape_format::notes::Usage;
use cltape_format::record::{Fact, Note};
use cltape_model::driver::Driver;

use crate::Redactor;
use crate::calls::public_name;

impl Redactor {
    pub fn fact(&mut self, process: u32, fact: Fact, out: &Sink) -> io::Result<Option<Fact>> {
        let keep = self.keep;
        Ok(Some(match fact {
            Fact::Process(facts) => Fact::Process(self.process(facts)),
            Fact::End(facts) => Fact::End(end(facts)),
            Fact::Device(Device { device, platform, parent, info }) => {
                Fact::Device(Device { device, platform, parent, info: self.cards.device(info) })
            }
            Fact::Context(Context { context, devices }) => {
                Fact::Context(Context { context, devices })
            }

            Fact::Headers(_) | Fact::Build(_) | Fact::Kernel(_) if keep.kernels => fact,
            Fact::Headers(Headers { program: _, includes: _ }) => return Ok(None),
            Fact::Build(Build { program, device, succeeded, log: _ }) => {
                Fact::Build(Build { program, device, succeeded, log: String::new() })
            }
            Fact::Kernel(facts) => return Ok(self.kernel(process, facts).map(Fact::Kernel)),

            Fact::Done(Done { call, data, source }) => Fact::Done(Done {
                call,
                data: data.filter(|_| keep.results()),
                source: if keep.data { source } else { self.contents.end_write(call, source) },
            }),
            Fact::Refill(_) | Fact::Stored(_) if keep.data => fact,
            Fact::Refill(Refill { call, data: real }) => {
                let data = self.contents.blank(&real, out)?;
                self.contents.begin_write(call, &real, &data);
                Fact::Refill(Refill { call, data })
            }
            Fact::Stored(Snapshot { mem, address, data, tentative }) => {
                let data = self.contents.blank(&data, out)?;
                Fact::Stored(Snapshot { mem, address, data, tentative })
            }
            Fact::Seen(_) if keep.results() => fact,
            Fact::Seen(_) => return Ok(None),

            Fact::Callback(Callback { call, event, status }) => {
                Fact::Callback(Callback { call, event, status })
            }
            Fact::UnknownFunction(UnknownFunction { name, called }) => {
                let name = public_name(&name).to_owned();
                Fact::UnknownFunction(UnknownFunction { name, called })
            }
            Fact::Repeated(Repeated { call, function, status, count, nanoseconds, last }) => {
                Fact::Repeated(Repeated { call, function, status, count, nanoseconds, last })
            }
            Fact::Resumed(Resumed { missing }) => Fact::Resumed(Resumed { missing }),
            Fact::Timing(Timing { call, queued, submitted, started, ended }) => {
                Fact::Timing(Timing { call, queued, submitted, started, ended })
            }
        }))
    }

    pub fn kept_note(&mut self, note: Note) -> Option<Note> {
        match note {
            Note::Usage(Usage { source, card, process, bytes, capacity, peak }) => {
                let card = card.map(|card| self.cards.card(card));
                Some(Note::Usage(Usage { source, card, process, bytes, capacity, peak }))
            }
            Note::Printed(_) | Note::Reference(_) => self.keep.results().then_some(note),
            Note::Module(_) | Note::Stack(_) | Note::Resolved(_) => None,
        }
    }

    fn process(&mut self, facts: Process) -> Process {
        let mut environment = facts.environment;
        // Findings explain these. A value that is not a small number may be anything.
        environment
            .retain(|name, value| Driver::reading(name).is_some() && value.parse::<u16>().is_ok());
        let variables = environment.iter().map(|(name, value)| format!("{name}={value}"));
        self.summary.variables.extend(variables);
        Process {
            pid: facts.pid,
            parent_pid: facts.parent_pid,
            main_thread: facts.main_thread,
            host: String::new(),
            command: Vec::new(),
            environment,
            system: facts.system,
            pointer_bits: facts.pointer_bits,
            big_endian: facts.big_endian,
            way_in: facts.way_in,
            loader: String::new(),
            recorder: facts.recorder,
            last_function: facts.last_function,
            no_data: facts.no_data || !self.keep.data,
        }
    }

    fn kernel(&mut self, process: u32, facts: Kernel) -> Option<Kernel> {
        let (Kernel { kernel, name, details }, programs) = (facts, self.programs.as_mut()?);
        let details = details.map(|KernelDetails { params, figures, emulated }| KernelDetails {
            params: params.and_then(|_| programs.params(process, kernel)),
            figures: figures.into_iter().map(footprint).collect(),
            emulated,
        });
        Some(Kernel { kernel, name: programs.alias(&name), details })
    }
}

pub fn end(End { exit_code, signal, windows_status, timed_out, replaced }: End) -> End {
    End { exit_code, signal, windows_status, timed_out, replaced }
}

fn footprint(figures: KernelFigures) -> KernelFigures {
    let KernelFigures {
        device: _,
        private_memory: _,
        local_memory: _,
        max_group_size: _,
        group_size_multiple: _,
        required_group_size: _,
    } = &figures;
    figures
}
