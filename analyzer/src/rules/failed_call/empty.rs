//! Commands without any work, which this driver accepts and others refuse.

use cltape_format::api::{Arg, Function};

use super::RULE;
use crate::finding::Repeats;
use crate::run::TraceStep;
use crate::{Finding, Severity};

#[derive(Default)]
pub(super) struct EmptyCommands(Repeats<&'static str>);

impl EmptyCommands {
    pub fn observe(&mut self, step: &TraceStep) {
        const UNTIL_2_1: &str = "it is an error up to OpenCL 2.0, and on some later drivers too";
        let Some((command, _)) = step.accepted else { return };
        let (call, args) = (&command.call, command.call.args());
        let (what, why) = match call.function {
            Function::clEnqueueReadBuffer
            | Function::clEnqueueWriteBuffer
            | Function::clEnqueueCopyBuffer
                if args.moves_nothing() =>
            {
                ("a size", UNTIL_2_1)
            }
            Function::clEnqueueMapBuffer if args.moves_nothing() => {
                ("a size", "it is an error in every version of OpenCL")
            }
            Function::clEnqueueNDRangeKernel
                if args.get(Arg::global_work_size).list().iter().any(|size| size.int() == 0) =>
            {
                ("a global size", UNTIL_2_1)
            }
            _ => return,
        };
        if call.succeeded() {
            self.0.add(call.function.name(), || {
                let function = call.function;
                let message = format!("{function} has {what} of zero, which some drivers refuse");
                let mut finding = Finding::new(&RULE, Severity::Note, message);
                finding.cite(step.site(call), "succeeds on this driver");
                finding.note(why);
                finding.with_help("skip the call where there is nothing to do")
            });
        }
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.0.findings()
    }
}
