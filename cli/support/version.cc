#include "cli/support/version.h"

namespace dtypefix {

std::string_view GetVersion() { return DTYPEFIX_VERSION; }

}  // namespace dtypefix
