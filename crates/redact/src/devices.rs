//! A device's limits and driver are kept. Its serial becomes a number that only tells it from
//! the others.

use std::collections::HashMap;

use cltape_format::device::{DeviceInfo, Emulated, Property};
use cltape_format::notes::Card;

const UUID: &str = "CL_DEVICE_UUID_KHR";

/// The starts of the names of limits, features, and a card's place in its machine.
const KEPT_NUMBERS: [&str; 20] = [
    "CL_DEVICE_ADDRESS_BITS",
    "CL_DEVICE_COMPUTE_CAPABILITY_",
    "CL_DEVICE_DOUBLE_FP_CONFIG",
    "CL_DEVICE_ENDIAN_LITTLE",
    "CL_DEVICE_GLOBAL_MEM_SIZE",
    "CL_DEVICE_HOST_UNIFIED_MEMORY",
    "CL_DEVICE_IMAGE",
    "CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV",
    "CL_DEVICE_LOCAL_MEM_",
    "CL_DEVICE_MAX_",
    "CL_DEVICE_MEM_BASE_ADDR_ALIGN",
    "CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT",
    "CL_DEVICE_PCI_",
    "CL_DEVICE_QUEUE_ON_HOST_PROPERTIES",
    "CL_DEVICE_SINGLE_FP_CONFIG",
    "CL_DEVICE_SVM_CAPABILITIES",
    "CL_DEVICE_TOPOLOGY_AMD",
    "CL_DEVICE_TYPE",
    "CL_DEVICE_VENDOR_ID",
    "CL_DEVICE_WAVEFRONT_WIDTH_AMD",
];

/// The texts that describe a product.
const KEPT_TEXTS: [&str; 15] = [
    "CL_DEVICE_BOARD_NAME_AMD",
    "CL_DEVICE_EXTENSIONS",
    "CL_DEVICE_IL_VERSION",
    "CL_DEVICE_NAME",
    "CL_DEVICE_OPENCL_C_ALL_VERSIONS",
    "CL_DEVICE_OPENCL_C_FEATURES",
    "CL_DEVICE_OPENCL_C_VERSION",
    "CL_DEVICE_PCI_BUS_INFO_KHR",
    "CL_DEVICE_PROFILE",
    "CL_DEVICE_VENDOR",
    "CL_DEVICE_VERSION",
    "CL_DRIVER_VERSION",
    "CL_PLATFORM_NAME",
    "CL_PLATFORM_VENDOR",
    "CL_PLATFORM_VERSION",
];

#[derive(Default)]
pub struct Cards {
    aliases: HashMap<String, String>,
    /// How many UUIDs have been seen at each address. The partitions of a card share one.
    seen_at: HashMap<Option<String>, u64>,
}

impl Cards {
    pub fn device(&mut self, info: DeviceInfo) -> DeviceInfo {
        let uuid = info.uuid().map(|uuid| self.alias(uuid, info.pci_address()));
        let DeviceInfo { platform_index, index, mut properties, emulated } = info;
        let is_kept = |name: &String, value: &mut Property| match value {
            Property::Text(_) => KEPT_TEXTS.contains(&name.as_str()),
            Property::Number(_) | Property::Numbers(_) => {
                KEPT_NUMBERS.iter().any(|start| name.starts_with(start))
            }
        };
        properties.retain(is_kept);
        properties.extend(uuid.map(|uuid| (UUID.to_owned(), Property::Text(uuid))));
        // A profile's name is its owner's text.
        let emulated = emulated.map(|Emulated { profile: _, commit }| Emulated {
            profile: "a profile".into(),
            commit,
        });
        DeviceInfo { platform_index, index, properties, emulated }
    }

    pub fn card(&mut self, Card { pci, uuid, name }: Card) -> Card {
        Card { uuid: uuid.map(|uuid| self.alias(&uuid, pci.clone())), pci, name }
    }

    /// It is made from the address, so that traces which are redacted apart still agree on it.
    fn alias(&mut self, uuid: &str, pci: Option<String>) -> String {
        let alias = self.aliases.entry(uuid.to_owned()).or_insert_with(|| {
            let address = pci.iter().flat_map(|pci| pci.chars()).filter(char::is_ascii_hexdigit);
            let address: String = address.take(16).collect();
            let count = self.seen_at.entry(pci).or_default();
            *count += 1;
            format!("{address:0>16}{count:016x}")
        });
        alias.clone()
    }
}
