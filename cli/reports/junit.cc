// A test suite for each model, and a test case for each finding. A case fails if its finding makes
// the exit code 1.
#include <map>
#include <pugixml.hpp>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/reports/formats.h"
#include "cli/support/version.h"
#include "cli/terminal/escape.h"

namespace dtypefix {
namespace {

void SetAttribute(pugi::xml_node element, const char* name, std::string_view text) {
  element.append_attribute(name) = EscapeControlCharacters(text).c_str();
}

// Counts a case or its result in the suite and in the root.
void IncrementCounter(pugi::xml_node suite, const char* counter) {
  for (const pugi::xml_node element : {suite, suite.parent()}) {
    element.attribute(counter) = element.attribute(counter).as_int() + 1;
  }
}

pugi::xml_node AddElementWithCounters(pugi::xml_node parent, const char* tag,
                                      std::string_view name) {
  pugi::xml_node element = parent.append_child(tag);
  SetAttribute(element, "name", name);
  for (const char* counter : {"tests", "failures", "errors", "skipped"})
    SetAttribute(element, counter, "0");
  return element;
}

pugi::xml_node AddCase(pugi::xml_node suite, const FileReport& file, std::string_view name) {
  IncrementCounter(suite, "tests");
  pugi::xml_node test = suite.append_child("testcase");
  SetAttribute(test, "classname", file.path);
  SetAttribute(test, "name", name);
  SetAttribute(test, "file", file.path);
  return test;
}

pugi::xml_node AddResult(pugi::xml_node test, const char* tag, const char* counter,
                         std::string_view message) {
  IncrementCounter(test.parent(), counter);
  pugi::xml_node result = test.append_child(tag);
  SetAttribute(result, "message", message);
  return result;
}

void AddFindings(pugi::xml_node suite, const FileReport& file) {
  std::map<std::string, int> seen;  // GitLab drops a case whose name it has seen.
  for (const Finding& finding : file.outcome.findings) {
    std::string name = absl::StrCat(finding.rule, ": ", finding.message);
    if (const int repeat_count = ++seen[name]; repeat_count > 1)
      absl::StrAppend(&name, " (", repeat_count, ")");
    pugi::xml_node test = AddCase(suite, file, name);
    pugi::xml_node body;
    if (file.IsFailure(finding)) {
      body = AddResult(test, "failure", "failures", finding.message);
      SetAttribute(body, "type", NameOf(finding.severity));
    } else {
      body = test.append_child("system-out");
    }
    body.text() = FormatFindingDetails(file, finding).c_str();
  }
}

void AddSuite(pugi::xml_node root, const FileReport& file) {
  const pugi::xml_node suite = AddElementWithCounters(root, "testsuite", file.path);
  AddFindings(suite, file);
  if (file.IsProcessed() && !file.outcome.findings.empty()) return;
  const pugi::xml_node test = AddCase(suite, file, "element types");
  if (!file.error.ok()) {
    AddResult(test, "error", "errors", file.error.message()).text() =
        EscapeControlCharacters(file.FormatError()).c_str();
  }
  if (!file.skipped.empty()) AddResult(test, "skipped", "skipped", file.skipped);
}

}  // namespace

std::string FormatJunit(const Report& report) {
  pugi::xml_document document;
  const pugi::xml_node root = AddElementWithCounters(document, "testsuites", kProgramName);
  for (const FileReport& file : report.files) AddSuite(root, file);
  std::ostringstream out;
  document.save(out, "  ");
  return std::move(out).str();
}

}  // namespace dtypefix
