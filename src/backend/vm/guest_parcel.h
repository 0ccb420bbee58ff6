#pragma once

#include <boost/json/object.hpp>

#include "backend/vm/launcher.h"
#include "store/parcel_files.h"

// A Capture on its way to another node. See Backend::save_guest().
namespace dsec::backend {

boost::json::object save_capture(const Capture& capture, const image::Stack& stack,
                                 store::ParcelFiles& parcel);

std::shared_ptr<const Capture> fetch_capture(Launcher& launcher, const boost::json::object& saved,
                                             const image::Stack& stack, const store::ParcelFiles& parcel);

}  // namespace dsec::backend
