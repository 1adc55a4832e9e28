//! The parameters that a kernel gains, and the code that begins it.

use cltape_source::syntax::{Function, Kind, NodeId, Space, Type};

use super::origin::companion;
use super::{Frame, Rewriter, Traits};
use crate::catalog::Site;

/// The race check tells bytes apart in steps of this many, at most.
pub const LARGEST_GRANULE: u64 = 16;

/// Checks take registers. Told a larger size than this, a compiler leaves room for the whole group.
const ALWAYS_FITTING_GROUP: u64 = 256;

/// What a launch must give a rewritten kernel. After its own arguments come the log, the cells, the
/// table and the plan of `cltape_begin`, and then the last two of `cltape_argument` for each
/// pointer.
#[derive(Debug, Clone)]
pub struct KernelLayout {
    pub parameters: usize,
    pub pointers: Vec<PointerParameter>,
    /// The size of its own local variables.
    pub local_bytes: u64,
    pub traits: Traits,
    /// Whether the program has variables in global memory, which no search finds.
    pub has_global_variables: bool,
}

#[derive(Debug, Clone)]
pub struct PointerParameter {
    pub index: usize,
    pub space: Space,
    pub is_const: bool,
}

impl KernelLayout {
    pub fn granule(&self) -> u64 {
        1 << (self.traits.granules | LARGEST_GRANULE).trailing_zeros()
    }
}

impl Rewriter<'_> {
    fn pointers(&self, kernel: &Function) -> Vec<PointerParameter> {
        let pointers = kernel.params.iter().enumerate().filter_map(|(index, &param)| {
            let &Type { space, is_const, .. } = self.syntax.pointee(param)?;
            Some(PointerParameter { index, space, is_const })
        });
        pointers.collect()
    }

    pub(super) fn kernel_attributes(&self, kernel: &Function) -> String {
        let size = self.usage.local_sizes.get(&kernel.name).and_then(Option::as_ref);
        let size = size.filter(|size| {
            size.iter().fold(1, |all, &it| it.saturating_mul(all)) > ALWAYS_FITTING_GROUP
        });
        let attribute = size.map(|size| {
            let [x, y, z] = [0, 1, 2].map(|axis| size.get(axis).unwrap_or(&1));
            format!(" __attribute__((reqd_work_group_size({x}, {y}, {z}))) ")
        });
        attribute.unwrap_or_default()
    }

    pub(super) fn kernel_parameters(&self, kernel: &Function) -> String {
        let common = "global cltape_record *cltape_records, global ulong \
             *cltape_cells, ulong4 cltape_table, \
                      ulong4 cltape_plan";
        let own = self.pointers(kernel).into_iter();
        let own = own.map(|PointerParameter { index, .. }| {
            format!("ulong4 cltape_given{index}, global uchar *cltape_written{index}")
        });
        self.parameters(kernel, [common.to_owned()].into_iter().chain(own))
    }

    /// What other units do is not known here, so a linked kernel prepares for anything.
    pub(super) fn kernel_entry(
        &mut self,
        kernel: &Function,
        frame: &Frame,
        traits: Traits,
    ) -> (String, KernelLayout) {
        let (syntax, is_linked) = (self.syntax, self.usage.is_linked);
        let span = kernel.name_start..kernel.name_start + kernel.name.len();
        let site = self.catalog.add_site(Site::new(syntax, span, "kernel", &kernel.name));
        let item =
            if traits.has_sub_group_barriers { "get_sub_group_id()" } else { "cltape_local_id()" };
        let mut text = format!(
            "cltape_context cltape_state = {{0}}, *const cltape = &cltape_state; \
             cltape_begin(cltape, {site}, cltape_records, cltape_cells, cltape_table, \
             cltape_plan); \
             cltape_begin_watching(cltape, cltape_plan, {item}); cltape->is_blind = {}; \
             cltape->has_fences = {};\n",
            traits.unchecked.is_some(),
            traits.has_fences
        );
        let pointers = self.pointers(kernel);
        if traits.searches || is_linked {
            let count = pointers.len() + frame.local_offsets.len() + 1;
            text += &format!(
                "cltape_object cltape_objects[{count}]; cltape->objects = cltape_objects;\n"
            );
        }
        if traits.votes || is_linked {
            text += "local uint cltape_ballots[CLTAPE_BALLOTS]; \
                     cltape_begin_voting(cltape, cltape_ballots, cltape_local_id());\n";
        }
        for &PointerParameter { index, space, .. } in &pointers {
            let param = kernel.params[index];
            let (id, name) = (self.add_object(param, Some(index)), syntax.name_of(param));
            text += &format!(
                "cltape_object {} = cltape_argument(cltape, {id}, \
                 CLTAPE_ADDRESS_{space}({name}), cltape_given{index}, \
                 cltape_written{index});\n",
                companion(param)
            );
        }
        let is_global = |node: NodeId| {
            matches!(syntax[node].kind, Kind::Variable(_))
                && syntax.type_of(node).space == Space::Global
        };
        let layout = KernelLayout {
            parameters: kernel.params.len(),
            pointers,
            local_bytes: frame.local_bytes,
            traits,
            has_global_variables: is_linked || syntax.nodes().any(is_global),
        };
        (text, layout)
    }
}
