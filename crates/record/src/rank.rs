//! The parallel job that has started this `record` as one of its ranks.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};

use cltape_format::write::Rank;

use crate::sys;

/// The variables in which launchers number their processes. Slurm's comes last, since other
/// launchers run inside its steps.
const RANK: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];

/// Those that are equal within one job, and differ from one to the next.
const JOB: [&str; 11] = [
    "OMPI_MCA_ess_base_jobid",
    "OMPI_MCA_orte_precondition_transports",
    "PMIX_NAMESPACE",
    "PMI_JOBID",
    "PMI_KVS",
    "PMI_PORT",
    "I_MPI_HYDRA_UUID",
    "PALS_APID",
    "FLUX_JOB_ID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];

/// MPICH's launcher names no job, but gives each rank a connection to itself.
const CONNECTION: &str = "PMI_FD";

pub fn of_this_process() -> Option<Rank> {
    let number = RANK.iter().find_map(|name| env::var(name).ok()?.parse().ok())?;
    let launcher = env::var(CONNECTION).ok().and_then(|number| sys::peer_of(number.parse().ok()?));
    let mut job = DefaultHasher::new();
    (JOB.map(env::var_os), launcher).hash(&mut job);
    Some(Rank { job: job.finish().max(1), number })
}
