//! Whether a kernel can tell how its work-items are grouped.
//!
//! The answer lets replay change a launch, so all that is not known to be blind to groups counts
//! as a use of them, even in a branch that a constant rules out.

use std::collections::{BTreeMap, HashMap, HashSet};

use clang_sys::{CXCursor_AsmStmt, CXCursor_BlockExpr, CXCursor_MSAsmStmt};

use super::Unknown;
use super::parsed::{Definition, Parsed, definitions};
use crate::clang::{Cursor, CursorKind};
use crate::syntax::Space;
use crate::virtual_files::VirtualFiles;
use crate::{DeviceMacros, Error, Target, Unit};

/// For each kernel, its first use of work-groups.
pub(crate) type GroupUses = BTreeMap<String, Option<Unknown>>;

/// The built-in functions whose results are the same in any work-group.
const BLIND: &str = "get_work_dim get_global_size get_global_id get_global_offset \
    get_global_linear_id printf prefetch to_global to_private shuffle shuffle2 \
    acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh \
    cospi erf erfc exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot ilogb \
    ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow pown \
    powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi tgamma \
    trunc abs abs_diff add_sat hadd rhadd clamp clz ctz mad_hi mad_sat max min mul_hi rotate sub_sat \
    upsample popcount mad24 mul24 bit_reverse degrees mix radians step smoothstep sign cross dot \
    distance length normalize isequal isnotequal isgreater isgreaterequal isless islessequal \
    islessgreater isfinite isinf isnan isnormal isordered isunordered signbit any all bitselect \
    select __builtin_expect __builtin_inf __builtin_inff __builtin_nan __builtin_nanf \
    __builtin_huge_val __builtin_huge_valf";

const BLIND_PREFIXES: &str = "convert_ vload vstore read_image write_image get_image_ native_ half_ \
    fast_ bitfield_ dot_ atom_ atomic_";

/// clang's `memory_scope_device` and `memory_scope_all_svm_devices`.
const WIDE_SCOPES: [i64; 2] = [2, 3];

struct Program<'a, 't> {
    units: &'a [Parsed<'t>],
    /// The definitions that other units can link to, by name.
    exported: HashMap<String, Vec<Definition<'t>>>,
}

/// Each unit is read with the device's macros for it.
pub(crate) fn group_uses(
    files: &VirtualFiles<'_>,
    (units, macros): (&[Unit], &[DeviceMacros]),
    target: &Target,
) -> Result<GroupUses, Error> {
    let mut compiled = Vec::new();
    for (unit, macros) in units.iter().zip(macros) {
        // Constructors, destructors and templates run code without a plain call.
        if unit.options.to_ascii_uppercase().contains("CLC++") {
            return Err(Error::Unreadable("it is C++ for OpenCL".into()));
        } else if unit.has_hidden_tests() {
            return Err(Error::Unreadable("an #if depends on the device's compiler".into()));
        }
        let arguments = target.arguments(&crate::options::split(&unit.options));
        compiled.push(files.compile_with(&unit.imitate(macros), unit, arguments)?);
    }
    let units: Vec<_> = units.iter().zip(&compiled).map(|(u, c)| Parsed::new(u, c)).collect();
    let mut program = Program { units: &units, exported: HashMap::new() };
    for definition in definitions(&units).filter(|(_, it)| it.is_external()) {
        program.exported.entry(definition.1.name()).or_default().push(definition);
    }
    let mut uses = GroupUses::new();
    for kernel in definitions(&units).filter(|(_, it)| it.is_kernel()) {
        let first = uses.entry(kernel.1.name()).or_default();
        *first = first.take().or_else(|| program.first_use(kernel));
    }
    Ok(uses)
}

impl<'t> Program<'_, 't> {
    fn first_use(&self, kernel: Definition<'t>) -> Option<Unknown> {
        let (mut next, mut seen) = (vec![kernel], HashSet::new());
        while let Some((index, function)) = next.pop() {
            if !seen.insert((index, function)) {
                continue;
            }
            let unit = &self.units[index];
            let errors = unit.summarize(&unit.damage.errors_within(function));
            let found = unit.doubts.first().cloned().or(errors).or_else(|| {
                function.find_map(|node| {
                    let reason = match node.kind() {
                        CursorKind::Call => self.follow((index, node), &mut next),
                        _ => use_in(node),
                    }?;
                    Some(Unknown { reason, location: unit.locate(node) })
                })
            });
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// Adds all that a call may lead to, or says why it counts as a use.
    fn follow(
        &self,
        (index, call): Definition<'t>,
        next: &mut Vec<Definition<'t>>,
    ) -> Option<String> {
        let Some(callee) = call.referenced().filter(|it| it.kind() == CursorKind::Function) else {
            return Some("it makes an indirect call".into());
        };
        let (name, known) = (callee.name(), next.len());
        let own = callee.definition();
        next.extend(own.map(|own| (index, own)));
        // The linker may take another unit's definition for an inline one.
        if callee.is_external() && (own.is_some() || self.units[index].declares(callee)) {
            let namesakes = self.exported.get(&name).into_iter().flatten();
            next.extend(namesakes.filter(|(unit, _)| *unit != index));
        }
        let is_harmless = next.len() > known || (is_blind(&name) && has_wide_scope(call));
        (!is_harmless).then(|| format!("it calls `{name}`"))
    }
}

fn is_blind(function: &str) -> bool {
    BLIND.split(' ').any(|blind| function == blind)
        || (BLIND_PREFIXES.split(' ').any(|prefix| function.starts_with(prefix))
            && function != "atomic_work_item_fence")
}

fn has_wide_scope(call: Cursor<'_>) -> bool {
    let arguments = call.children().into_iter().skip(1);
    let mut scopes = arguments.filter(|it| it.type_spelling().contains("memory_scope"));
    scopes.all(|scope| scope.constant().is_some_and(|scope| WIDE_SCOPES.contains(&scope)))
}

/// The use that a node other than a call makes of work-groups.
fn use_in(node: Cursor<'_>) -> Option<String> {
    if [CXCursor_AsmStmt, CXCursor_MSAsmStmt, CXCursor_BlockExpr].contains(&node.raw_kind()) {
        return Some("it holds assembly or a block".into());
    }
    match node.kind() {
        CursorKind::Attribute => {
            let name = node.token().filter(|it| it.contains("reqd_") || it.contains("cleanup"))?;
            Some(format!("it has the attribute `{name}`"))
        }
        // Compilers keep a work-item's ids in variables that a source can declare.
        CursorKind::Reference => {
            let variable = node.referenced().filter(|it| it.kind() == CursorKind::Variable)?;
            let is_foreign = variable.is_external() && variable.definition().is_none();
            is_foreign.then(|| format!("it reads `{}`, which it does not define", variable.name()))
        }
        kind if matches!(kind, CursorKind::Parameter | CursorKind::Variable)
            || node.is_expression() =>
        {
            let mut parts =
                std::iter::successors(Some(node.ty()), |it| it.pointee().or(it.array_element()));
            let is_local = parts.any(|part| part.space() == Space::Local);
            is_local.then(|| "it uses local memory".into())
        }
        _ => None,
    }
}
