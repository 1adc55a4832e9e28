//! Calls that need a feature which the emulated device lacks.

use cltape_format::api::{Action, Arg, Function};
use cltape_format::features::Feature;
use opencl_sys as cl;

use super::{Admission, Emulation};
use crate::intercept::Call;

/// How the names of vendors' functions end, and how those of their extensions begin.
const VENDORS: [(&str, &str); 7] = [
    ("AMD", "cl_amd_"),
    ("APPLE", "cl_APPLE_"),
    ("ARM", "cl_arm_"),
    ("INTEL", "cl_intel_"),
    ("NV", "cl_nv_"),
    ("PoCL", "cl_pocl_"),
    ("QCOM", "cl_qcom_"),
];

impl Emulation {
    /// What the profile does not state is left as the real device has it.
    pub(super) fn lacks(&self, feature: Feature) -> bool {
        self.orders.card.has(feature) == Some(false)
    }

    pub(super) fn lacks_macro(&self, name: &str) -> bool {
        self.orders.card.defines(name) == Some(false)
    }

    pub(super) fn takes_unlisted(&self, name: &str) -> bool {
        self.orders.takes_unlisted.iter().any(|taken| taken == name)
    }

    pub(super) fn check_features(&self, call: &Call<'_>) -> Admission {
        let args = call.args();
        if call.action() == Action::Lookup && self.lacks_function(&args.get(Arg::func_name).text())
        {
            return Err(cl::CL_INVALID_OPERATION);
        }
        let is_refused =
            |&feature: &Feature| self.lacks(feature) && !self.takes_unlisted(&feature.to_string());
        match Feature::needed_by(args).into_iter().find(is_refused) {
            Some(Feature::Standard(_)) if call.action() == Action::Compile => {
                Err(cl::CL_INVALID_COMPILER_OPTIONS)
            }
            Some(feature) => Err(feature.refusal()),
            None => Ok(()),
        }
    }

    fn lacks_function(&self, name: &str) -> bool {
        if let Some(function) = Function::ALL.iter().find(|function| function.name() == name) {
            return function.spec().origin.extension.is_some_and(|it| self.lacks_macro(it));
        }
        let extensions = self.orders.card.text("CL_DEVICE_EXTENSIONS");
        let vendor = VENDORS.iter().find(|(ending, _)| name.ends_with(ending));
        vendor.zip(extensions).is_some_and(|((_, start), extensions)| !extensions.contains(start))
    }
}
