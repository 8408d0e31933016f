#include "ir/base/wire.h"

namespace dtypefix {

std::string_view FindBytes(std::string_view message, Tag tag) {
  std::string_view found;
  for (FieldReader field(message); field.Next();) {
    if (field.tag() == tag) found = field.bytes();
  }
  return found;
}

int64_t FindInteger(std::string_view message, Tag tag) {
  int64_t found = 0;
  for (FieldReader field(message); field.Next();) {
    if (field.tag() == tag) found = field.integer();
  }
  return found;
}

}  // namespace dtypefix
