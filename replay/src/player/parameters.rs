//! What the drivers say of kernels' parameters.

use cltape_compare::Parameter;
use cltape_format::api::{Arg, Function};
use cltape_format::facts::KernelParam;
use cltape_format::{Args, ObjectId};
use cltape_model::Process;
use rustc_hash::{FxHashMap, FxHashSet};

use super::dispatcher::Dispatcher;
use super::log::PlayerLog;
use crate::job::Message;

#[derive(Default)]
pub struct Parameters {
    /// This driver's answers, by kernel and index.
    answers: FxHashMap<ObjectId, FxHashMap<u64, Option<KernelParam>>>,
    /// The parameters of which the supervisor has been told.
    told: FxHashSet<Parameter>,
}

impl Parameters {
    /// What the recorded driver and this one say of the parameter that a call sets.
    pub fn describe<'p>(
        &'p mut self,
        args: Args<'_>,
        process: &'p Process,
        dispatcher: &Dispatcher<'_>,
        log: &PlayerLog,
    ) -> [Option<&'p KernelParam>; 2] {
        let (id, index) = (args.subject(), args.int(Arg::arg_index));
        let Some((id, kernel)) = id.zip(id.and_then(|id| process.objects.kernel(id))) else {
            return [None, None];
        };
        let here = self.answers.entry(id).or_default().entry(index).or_insert_with(|| {
            let about = dispatcher.ask(Function::clGetKernelArgInfo, Some(id), &[index])?;
            let param = KernelParam::ask(&about)?;
            if let Some(build) = kernel.build.as_ref().filter(|_| kernel.param(index).is_none()) {
                let parameter = (build.call.id, kernel.name.to_string(), index);
                if self.told.insert(parameter.clone()) {
                    log.write(&Message::Parameter(parameter, param.clone()));
                }
            }
            Some(param)
        });
        [kernel.param(index), here.as_ref()]
    }

    pub fn forget(&mut self, kernel: ObjectId) {
        self.answers.remove(&kernel);
    }
}
