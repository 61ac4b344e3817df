#pragma once

#include "library.h"

namespace ortolan::python {

using ValueOwner = Owner<OrtValue>;

// A value of the C API, and the object whose memory it borrows.
struct HeldValue {
  ValueOwner handle;
  nb::object lender = nb::none();
};

inline ValueOwner own(OrtValue* value) { return {value, api()->ReleaseValue}; }

// A tensor over the object's memory. Null unless that is a NumPy array of plain numbers, laid out as C would.
ValueOwner borrow_array(nb::handle object);

// An array over the value's memory, a list, a dictionary or None.
nb::object to_python(ValueOwner value);

}  // namespace ortolan::python
