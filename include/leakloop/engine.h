#pragma once

// The autograd engine, in namespace leakloop::engine. Link leakloop::engine.

#include "engine/autograd/backward.h"
#include "engine/autograd/checkpoint.h"
#include "engine/autograd/function.h"
#include "engine/autograd/history.h"
#include "engine/ops/ops.h"
