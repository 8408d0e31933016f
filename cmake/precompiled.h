// The headers that most sources use. Parsing them is most of the time that a source takes.
#include <format>

// In C++23 mode libstdc++ instantiates all of std::format in each source that includes <ostream>,
// which takes a second. Its library has these instances, and declares them like this for C++20.
#if _GLIBCXX_RELEASE == 16 && !defined(__clang__)
namespace std::__format {
extern template _Sink_iter<char> __do_vformat_to<char, 1>(_Sink_iter<char>, string_view,
                                                          format_context&);
extern template _Sink_iter<wchar_t> __do_vformat_to<wchar_t, 1>(_Sink_iter<wchar_t>, wstring_view,
                                                                wformat_context&);
}  // namespace std::__format
#endif

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory_resource>
#include <ranges>
#include <set>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
