//! Adds functions up along the calls between them, across the units of a program.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::function::{BlockScope, FunctionBody};
use super::numbers::NumberCache;
use super::parsed::Parsed;
use super::usage::UsageCache;
use super::{Atomics, KernelFootprint, Unknown, Variable};
use crate::clang::Cursor;

/// A function's definition, and the index of the unit that holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct UnitFunction<'t> {
    unit: usize,
    cursor: Cursor<'t>,
}

/// What is known of a function, once those that it calls are done.
struct CallGraphNode<'t> {
    peak: PeakVariables,
    callees: Vec<UnitFunction<'t>>,
    locals: Vec<Variable>,
    has_barrier: bool,
    atomics: Atomics,
    unknowns: Vec<Unknown>,
}

/// The variables that are alive when the most memory is in use.
#[derive(Clone, Default)]
struct PeakVariables {
    bytes: u64,
    variables: Vec<Variable>,
}

pub(super) struct CallGraph<'a, 't> {
    units: &'a [Parsed<'t>],
    /// The definitions that other units can link to, by symbol.
    exported: HashMap<String, UnitFunction<'t>>,
    started: HashSet<UnitFunction<'t>>,
    done: HashMap<UnitFunction<'t>, CallGraphNode<'t>>,
    /// One for each unit.
    usages: Vec<UsageCache<'a, 't>>,
    numbers: Vec<NumberCache<'a, 't>>,
}

impl<'a, 't> CallGraph<'a, 't> {
    pub fn new(units: &'a [Parsed<'t>]) -> Self {
        let exported = definitions(units).filter(|definition| definition.cursor.is_external());
        let exported = exported.map(|definition| (definition.cursor.symbol(), definition));
        let (started, done) = Default::default();
        let usages = units.iter().map(UsageCache::new).collect();
        let numbers = units.iter().map(NumberCache::new).collect();
        Self { units, exported: exported.collect(), started, done, usages, numbers }
    }

    pub fn kernels(mut self) -> Vec<KernelFootprint> {
        let kernels = definitions(self.units).filter(|found| found.cursor.is_kernel());
        kernels.map(|kernel| self.footprint(kernel)).collect()
    }

    fn footprint(&mut self, kernel: UnitFunction<'t>) -> KernelFootprint {
        self.explore(kernel);
        let PeakVariables { bytes, mut variables } = self.done[&kernel].peak.clone();
        variables.sort_by_key(|variable| Reverse(variable.bytes));

        let reached = self.reachable(kernel);
        let mut unknowns = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            if reached.iter().any(|function| function.unit == index) {
                unknowns.extend_from_slice(&unit.doubts);
            }
        }
        let (mut has_barrier, mut atomics) = (false, Atomics::default());
        for function in reached.iter().map(|function| &self.done[function]) {
            unknowns.extend_from_slice(&function.unknowns);
            has_barrier |= function.has_barrier;
            atomics.functions.extend(function.atomics.functions.iter().cloned());
            atomics.sum_floats |= function.atomics.sum_floats;
        }
        let mut locals = self.done[&kernel].locals.clone();
        locals.sort_by_key(|variable| Reverse(variable.bytes));
        let parameters = || kernel.cursor.parameters();
        let (usages, touches) = self.usages[kernel.unit].of(kernel.cursor);
        KernelFootprint {
            params: parameters().map(Cursor::as_kernel_param).collect(),
            usages,
            touches,
            numbers: self.numbers[kernel.unit].of(kernel.cursor),
            pointees: parameters().map(|it| it.pointee().filter(|_| !it.is_invalid())).collect(),
            values: parameters().map(|it| it.value().filter(|_| !it.is_invalid())).collect(),
            name: kernel.cursor.name(),
            location: self.units[kernel.unit].locate(kernel.cursor).unwrap_or_default(),
            private_bytes: bytes,
            variables,
            locals,
            has_barrier,
            atomics,
            unknowns,
        }
    }

    /// Reads a function and all that it calls, each only once.
    fn explore(&mut self, definition: UnitFunction<'t>) {
        if !self.started.insert(definition) {
            return;
        }
        let unit = &self.units[definition.unit];
        let (FunctionBody { callees: called, locals, has_barrier, mut unknowns, .. }, scope) =
            FunctionBody::read(unit, definition.cursor);
        let mut callees = Vec::new();
        for called in called {
            let trouble = match self.resolve(definition.unit, called) {
                Some(callee) => {
                    self.explore(callee);
                    callees.push(callee);
                    (!self.done.contains_key(&callee)).then_some("is recursive, and counted once")
                }
                None => Some("is called, but has no body"),
            };
            unknowns.extend(trouble.map(|trouble| Unknown {
                reason: format!("`{}` {trouble}", called.name()),
                location: unit.locate(called),
            }));
        }
        let peak = self.peak(definition.unit, scope);
        let atomics = Atomics::of(unit, definition.cursor);
        self.done.insert(
            definition,
            CallGraphNode { peak, callees, locals, has_barrier, atomics, unknowns },
        );
    }

    fn resolve(&self, unit: usize, called: Cursor<'t>) -> Option<UnitFunction<'t>> {
        let own = called.definition().map(|cursor| UnitFunction { unit, cursor });
        own.or_else(|| self.exported.get(&called.symbol()).copied())
    }

    fn peak(&self, unit: usize, scope: BlockScope<'t, Variable>) -> PeakVariables {
        let callees = scope.calls.iter().filter_map(|&called| self.resolve(unit, called));
        let calls = callees.filter_map(|callee| Some(&self.done.get(&callee)?.peak));
        let deepest_call = calls.max_by_key(|peak| peak.bytes).cloned();
        let inner = scope.inner.into_iter().map(|inner| self.peak(unit, inner));
        let mut peak = inner.chain(deepest_call).max_by_key(|peak| peak.bytes).unwrap_or_default();
        for variable in scope.variables {
            peak.bytes = peak.bytes.saturating_add(variable.bytes);
            peak.variables.push(variable);
        }
        peak
    }

    /// The kernel and all that it calls, nearest first.
    fn reachable(&self, kernel: UnitFunction<'t>) -> IndexSet<UnitFunction<'t>> {
        let (mut reached, mut next) = (IndexSet::from([kernel]), 0);
        while let Some(&function) = reached.get_index(next) {
            reached.extend(&self.done[&function].callees);
            next += 1;
        }
        reached
    }
}

fn definitions<'t>(units: &[Parsed<'t>]) -> impl Iterator<Item = UnitFunction<'t>> {
    units.iter().enumerate().flat_map(|(unit, parsed)| {
        parsed.definitions.iter().map(move |&cursor| UnitFunction { unit, cursor })
    })
}
