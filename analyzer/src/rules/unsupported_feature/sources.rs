//! The sources that the profile's device would not compile.

use std::collections::BTreeSet;

use cltape_format::features::Feature;
use cltape_model::{Device, Origin};
use cltape_source::{CompileError, NO_SOURCE, Portability};
use opencl_sys as cl;

use super::{RULE, UnsupportedFeature};
use crate::run::MergedRun;
use crate::{Finding, Quote, Severity};

/// What may tell a program of a feature that could not be singled out.
const GENERAL_QUERIES: [u32; 2] = [cl::CL_DEVICE_EXTENSIONS, cl::CL_DEVICE_OPENCL_C_FEATURES];

impl UnsupportedFeature {
    pub(super) fn judge_builds(&mut self, run: &MergedRun) {
        // A link or a binary leads back to builds that have been judged.
        let mut judged = BTreeSet::new();
        for (site, build, device) in std::mem::take(&mut self.builds) {
            if matches!(build.origin, Origin::Binary(None)) {
                self.leave_unread(NO_SOURCE, site.call);
            }
            for part in build.sources().0 {
                if !judged.insert((site.trace, part.0.call.number)) {
                    continue;
                }
                let devices = [&device.info, &device.recorded().info];
                match run.sources.portability(run.trace(site.process_id()), part, devices) {
                    Ok(Portability::Compiles) => {}
                    Ok(Portability::Fails(error, cause)) => {
                        let queries = || cause.map_or(GENERAL_QUERIES.to_vec(), Feature::queries);
                        self.add(lacking(&error, cause), queries, &device, || {
                            let mut finding = in_source(error, cause, &device);
                            finding.cite(site.clone(), "builds it");
                            finding
                        });
                    }
                    Ok(Portability::Depends(error, cause)) => {
                        self.unstated.insert(lacking(&error, cause));
                    }
                    Err(reason) => self.leave_unread(&reason, site.call),
                }
            }
        }
    }
}

fn lacking(error: &CompileError, cause: Option<Feature>) -> String {
    match cause {
        Some(version @ (Feature::Standard(_) | Feature::Api(_))) => format!("more than {version}"),
        Some(feature) => feature.to_string(),
        None => format!("what a source needs ({})", error.reason),
    }
}

fn in_source(error: CompileError, cause: Option<Feature>, device: &Device) -> Finding {
    const GUARD: &str = "test its macro with `#ifdef`, and do without it where it is lacking";
    let (message, help) = match cause {
        Some(Feature::Standard(version)) => (
            format!("a source does not compile as OpenCL C {version}, the device's default"),
            "name the version that it is written in with -cl-std",
        ),
        Some(Feature::Api(version)) => (
            format!("a source does not compile for a device of OpenCL {version}"),
            "give it a branch for older devices",
        ),
        Some(feature) => (format!("a source needs {feature}, which the device lacks"), GUARD),
        None => ("a source needs features that the device lacks".to_owned(), GUARD),
    };
    let mut finding = Finding::new(&RULE, Severity::Error, message).with_help(help);
    match &error.location {
        Some(location) => {
            finding.message += &format!(" (line {})", location.line);
            finding.source = Some(Quote::of(location, error.reason));
        }
        None => finding.note(error.reason),
    }
    finding.note(format!("libclang has compiled it with the features of {device}"));
    finding
}
