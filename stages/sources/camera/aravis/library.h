// Aravis's functions, and GLib's, found at run time.
#pragma once

#include <arv.h>

// GLib wraps it in a macro of the same name.
#undef g_object_ref

#include <memory>
#include <string>
#include <type_traits>

#include "pipeline/base/core/shared_library.h"

namespace framewire::camera {

class AravisLibrary {
  SharedLibrary library_ = open();

  static SharedLibrary open();

 public:
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FRAMEWIRE_LOAD(name) decltype(&::name) name = library_.find<decltype(&::name)>(#name)
  FRAMEWIRE_LOAD(g_error_free);
  FRAMEWIRE_LOAD(g_free);
  FRAMEWIRE_LOAD(g_object_ref);
  FRAMEWIRE_LOAD(g_object_set);
  FRAMEWIRE_LOAD(g_object_unref);
  FRAMEWIRE_LOAD(g_signal_connect_data);
  FRAMEWIRE_LOAD(g_type_check_instance_is_a);
  FRAMEWIRE_LOAD(arv_buffer_get_data);
  FRAMEWIRE_LOAD(arv_buffer_get_frame_id);
  FRAMEWIRE_LOAD(arv_buffer_get_image_height);
  FRAMEWIRE_LOAD(arv_buffer_get_image_padding);
  FRAMEWIRE_LOAD(arv_buffer_get_image_pixel_format);
  FRAMEWIRE_LOAD(arv_buffer_get_image_width);
  FRAMEWIRE_LOAD(arv_buffer_get_payload_type);
  FRAMEWIRE_LOAD(arv_buffer_get_status);
  FRAMEWIRE_LOAD(arv_buffer_get_system_timestamp);
  FRAMEWIRE_LOAD(arv_buffer_new);
  FRAMEWIRE_LOAD(arv_buffer_set_frame_id);
  FRAMEWIRE_LOAD(arv_camera_create_stream);
  FRAMEWIRE_LOAD(arv_camera_dup_available_enumerations_as_strings);
  FRAMEWIRE_LOAD(arv_camera_execute_command);
  FRAMEWIRE_LOAD(arv_camera_get_device);
  FRAMEWIRE_LOAD(arv_camera_get_device_serial_number);
  FRAMEWIRE_LOAD(arv_camera_get_exposure_time_bounds);
  FRAMEWIRE_LOAD(arv_camera_get_float_bounds);
  FRAMEWIRE_LOAD(arv_camera_get_frame_rate_bounds);
  FRAMEWIRE_LOAD(arv_camera_get_integer);
  FRAMEWIRE_LOAD(arv_camera_get_integer_bounds);
  FRAMEWIRE_LOAD(arv_camera_get_integer_increment);
  FRAMEWIRE_LOAD(arv_camera_get_model_name);
  FRAMEWIRE_LOAD(arv_camera_get_payload);
  FRAMEWIRE_LOAD(arv_camera_get_pixel_format);
  FRAMEWIRE_LOAD(arv_camera_get_pixel_format_as_string);
  FRAMEWIRE_LOAD(arv_camera_get_vendor_name);
  FRAMEWIRE_LOAD(arv_camera_gv_get_packet_size);
  FRAMEWIRE_LOAD(arv_camera_gv_set_stream_options);
  FRAMEWIRE_LOAD(arv_camera_is_exposure_time_available);
  FRAMEWIRE_LOAD(arv_camera_is_feature_available);
  FRAMEWIRE_LOAD(arv_camera_is_frame_rate_available);
  FRAMEWIRE_LOAD(arv_camera_is_gv_device);
  FRAMEWIRE_LOAD(arv_camera_new);
  FRAMEWIRE_LOAD(arv_camera_set_boolean);
  FRAMEWIRE_LOAD(arv_camera_set_exposure_time);
  FRAMEWIRE_LOAD(arv_camera_set_float);
  FRAMEWIRE_LOAD(arv_camera_set_frame_rate);
  FRAMEWIRE_LOAD(arv_camera_set_integer);
  FRAMEWIRE_LOAD(arv_camera_set_string);
  FRAMEWIRE_LOAD(arv_camera_start_acquisition);
  FRAMEWIRE_LOAD(arv_camera_stop_acquisition);
  FRAMEWIRE_LOAD(arv_device_error_quark);
  FRAMEWIRE_LOAD(arv_device_get_feature);
  FRAMEWIRE_LOAD(arv_device_get_feature_access_mode);
  FRAMEWIRE_LOAD(arv_device_read_register);
  FRAMEWIRE_LOAD(arv_gc_boolean_get_type);
  FRAMEWIRE_LOAD(arv_gc_category_get_features);
  FRAMEWIRE_LOAD(arv_gc_category_get_type);
  FRAMEWIRE_LOAD(arv_gc_command_get_type);
  FRAMEWIRE_LOAD(arv_gc_enumeration_get_type);
  FRAMEWIRE_LOAD(arv_gc_float_get_type);
  FRAMEWIRE_LOAD(arv_gc_integer_get_type);
  FRAMEWIRE_LOAD(arv_gc_string_get_type);
  FRAMEWIRE_LOAD(arv_gv_device_is_controller);
  FRAMEWIRE_LOAD(arv_stream_get_statistics);
  FRAMEWIRE_LOAD(arv_stream_push_buffer);
  FRAMEWIRE_LOAD(arv_stream_set_emit_signals);
  FRAMEWIRE_LOAD(arv_stream_try_pop_buffer);
#undef FRAMEWIRE_LOAD
};

/// Loads it at the first call, or throws a RunError with the remedy.
const AravisLibrary& aravis();

struct Unref {
  void operator()(void* object) const { aravis().g_object_unref(object); }
};

/// One reference to a GObject.
template <class Object>
using Owned = std::unique_ptr<Object, Unref>;

/// Frees `error` and throws: Unreachable if the camera did not answer, and else an InputError.
void throw_if_set(GError* error);

/// Calls a function whose last parameter is a GError**.
template <class Function, class... Arguments>
auto checked(Function function, Arguments... arguments) {
  GError* error = nullptr;
  if constexpr (std::is_void_v<decltype(function(arguments..., &error))>) {
    function(arguments..., &error);
    throw_if_set(error);
  } else {
    const auto result = function(arguments..., &error);
    throw_if_set(error);
    return result;
  }
}

/// A text from the camera, which may be null, made safe to print.
std::string text_of(const char* text);

}  // namespace framewire::camera
