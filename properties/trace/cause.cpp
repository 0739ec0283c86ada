#include "properties/trace/cause.h"

namespace leakloop {
namespace {

struct CauseText {
  std::string_view stored;
  std::string_view wording = stored;
};

CauseText text_of(Cause cause) {
  using enum Cause;
  switch (cause) {
    case RunningTotal: return {"a running total of graphs"};
    case StateWithRetainGraph: return {"a state carried with retain_graph"};
    case StateWithGraph: return {"a state carried with its graph"};
    case StateThroughBackward: return {"a state carried through backward"};
    case GraphOnGrad: return {"a graph that hangs on .grad"};
    case HooksNeverRemoved: return {"hooks that are never removed"};
    case GrowingVariable: return {"a variable that holds ever more"};
    case ContainerOfGraphs: return {"a container of graphs"};
    case ContainerOfViews: return {"a container of views that pin their bases"};
    case ContainerOfTensors: return {"a container of tensors"};
    case RebuiltLarger: return {"memory that is rebuilt ever larger"};
    case CycleThroughGrad: return {"a cycle through .grad"};
    case CycleThroughContext: return {"a cycle through a ctx"};
    case CycleThroughList: return {"a cycle through a list"};
    case CycleThroughPacked: return {"a cycle through a packed tensor"};
    case CycleThroughHook: return {"a cycle through a hook"};
    case CycleClosedInPlace: return {"a cycle closed in place"};
    case RecordsGraph: return {"records a graph"};
    case RaisesDifferently: return {"raises differently"};
    case InternalError: return {"internal error"};
    case DoesNotRecover: return {"does not recover"};
    case BackwardRecordsGraph: return {"backward records another graph"};
    case BackwardKeepsTooMuch: return {"backward keeps too much"};
    case BackwardFreesTooMuch: return {"backward frees too much"};
    case SurplusGraph: return {"a graph"};
    case SurplusCycle: return {"cycle"};
    case OtherSizes: return {"other sizes or sharing"};
    case BlocksDoNotTile: return {"blocks do not tile their segment"};
    case NeighboursNotMerged: return {"free neighbours are not merged"};
    case FreeBlockIgnored: return {"a segment is requested while a free block fits"};
    case EmptyCacheKeepsSegment: return {"empty_cache keeps a free segment"};
    case OutOfMemoryWithFreeSegment: return {"out of memory with a free segment"};
    case SegmentNotReturned: return {"a segment is not given back to the device"};
    case StatisticsDisagree: return {"the statistics do not add up"};
    case SavedTensorChanged:
      return {"a saved tensor that is changed afterwards",
              "a chain of references through a tensor that an earlier op has saved"};
    case Unknown: break;
  }
  return {"unknown"};
}

}  // namespace

std::string stored_text(Cause cause) { return std::string(text_of(cause).stored); }

std::string wording_of(Cause cause) { return std::string(text_of(cause).wording); }

}  // namespace leakloop
