//! The names of parameters.

macro_rules! args {
    ($($name:ident)*) => {
        /// A parameter's name. Functions of one family share their names, so that code which
        /// asks a call for [`Arg::size`] serves them all.
        #[allow(non_camel_case_types)]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Arg {
            $($name),*
        }

        impl Arg {
            pub const COUNT: usize = [$(Self::$name),*].len();

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name)),*
                }
            }
        }
    };
}

args! {
    addressing_mode advice alignment arg_index arg_size arg_value args args_mem_loc binaries
    binary_status blocking buffer buffer_create_info buffer_create_type buffer_origin
    buffer_row_pitch buffer_slice_pitch callback command_buffer config_types configs context count
    depth device device_timestamp device_type devices display dst_buffer dst_image dst_offset
    dst_origin dst_ptr dst_row_pitch dst_slice_pitch enable errcode_ret event event_wait_list
    execution_status fd fill_color filter_mode flags func_name gl_name gl_type global_work_offset
    global_work_size header_names headers height host_origin host_ptr host_row_pitch
    host_slice_pitch host_timestamp il image image_desc image_format image_formats image_type
    input_value input_value_size kernel kernel_name kernel_names kernels length lengths
    local_work_size map_flags max_packets mem_objects memobj memory miplevel mutable_handle
    normalized_coords num_configs num_devices num_entries num_entries_ret num_events num_headers
    num_mem_objects num_pointers num_programs num_queues num_semaphores num_sync_points offset
    old_properties options origin packet_size param_name param_value param_value_size
    param_value_size_ret pattern pattern_size payloads pipe platform platforms pointers program
    programs properties ptr queue queues region row_pitch sampler semaphore semaphores size sizes
    slice_pitch spec_id spec_size spec_value src_buffer src_image src_offset src_origin src_ptr
    src_row_pitch src_slice_pitch strings sync sync_point sync_point_wait_list target user_data
    user_func value variable_name vendor_flags width work_dim
}
