//! Whether edited kernels still take the arguments that the trace sets.

use std::collections::HashSet;
use std::slice;

use cltape_model::text::Count;
use cltape_model::{Element, Scalar, TypedParam};
use cltape_source::{Compiler, Error, KernelFootprint, Unit};

use super::programs::RecordedProgram;

const WHY: &str = "the trace sets the recorded arguments, so a kernel must keep its signature";

/// The error says what has changed. `Some` says why nothing could be checked.
pub fn check(
    program: &RecordedProgram,
    edited: &Unit,
    compiler: &Compiler,
) -> Result<Option<String>, String> {
    let read = |unit| compiler.footprints(slice::from_ref(unit), &program.target);
    let (old, new) = match read(&program.unit).and_then(|old| Ok((old, read(edited)?))) {
        Ok(both) => both,
        // The driver will say where.
        Err(Error::DoesNotCompile(_)) => return Ok(None),
        Err(error) => {
            return Ok(Some(format!("the kernels' signatures were not checked: {error}")));
        }
    };
    let has_errors =
        |it: &KernelFootprint| it.unknowns.iter().any(|it| it.reason.contains("error"));
    let count = |kernels: &[KernelFootprint]| kernels.iter().filter(|it| has_errors(it)).count();
    for before in old.iter().filter(|kernel| program.users.contains(&kernel.name)) {
        let change = match new.iter().find(|kernel| kernel.name == before.name) {
            // An error can hide a kernel, or make a type up.
            _ if count(&new) > count(&old) => None,
            Some(after) => change(before, after),
            None => Some("is gone".to_owned()),
        };
        if let Some(change) = change {
            return Err(format!("kernel `{}` {change}; {WHY}", before.name));
        }
    }
    Ok(None)
}

fn change(before: &KernelFootprint, after: &KernelFootprint) -> Option<String> {
    if before.params.len() != after.params.len() {
        let count = Count(after.params.len() as u64, "parameter");
        return Some(format!("has {count}, and had {}", before.params.len()));
    }
    (0..before.params.len()).find_map(|at| {
        let (old, new) = (&before.params[at], &after.params[at]);
        let both = [before, after];
        // A pointer may go to wider or narrower vectors of the same numbers.
        let pointees = both.map(|it| it.pointees[at].as_ref().map(kinds_of_number));
        let values = both.map(|it| it.values[at].as_ref().map(|it| (it.size, &it.fields)));
        let names = [old, new].map(|it| TypedParam::new(it).type_name());
        let is_opaque = pointees[0].is_none() && values[0].is_none();
        let is_alike = old.address_space == new.address_space
            && pointees[0] == pointees[1]
            && values[0] == values[1]
            && (!is_opaque || names[0] == names[1]);
        let newly_writes = old.only_reads() && !new.only_reads() && after.usages[at].writes;
        (!is_alike || newly_writes).then(|| {
            let (name, was, is) = (&new.name, &old.type_name, &new.type_name);
            format!("takes `{name}` as `{is}`, which does not fit the recorded `{was}`")
        })
    })
}

fn kinds_of_number(element: &Element) -> HashSet<Scalar> {
    element.fields.iter().map(|field| field.scalar).collect()
}
