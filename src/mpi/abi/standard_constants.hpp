// The types and values of MPI 5.0's standard ABI, as far as the layer uses them. With these it is built where
// no library has that ABI. scripts/test-libraries compares each with MPICH's header.
#pragma once

#include <cstdint>

namespace sidelane::mpi {

// Intel MPI 2021.17 follows the ABI's reference header from before five values in it were corrected, and
// reports the same version. The first call must come right after MPI_Init, before the program can set
// the error handler of files.
bool has_early_abi();

}  // namespace sidelane::mpi

// NOLINTBEGIN(readability-identifier-naming, *-c-arrays, performance-no-int-to-ptr)
using MPI_Aint = std::intptr_t;
using MPI_Count = std::int64_t;
using MPI_Offset = std::int64_t;

using MPI_Comm = struct MPI_ABI_Comm*;
using MPI_Datatype = struct MPI_ABI_Datatype*;
using MPI_Errhandler = struct MPI_ABI_Errhandler*;
using MPI_File = struct MPI_ABI_File*;
using MPI_Group = struct MPI_ABI_Group*;
using MPI_Info = struct MPI_ABI_Info*;
using MPI_Message = struct MPI_ABI_Message*;
using MPI_Op = struct MPI_ABI_Op*;
using MPI_Request = struct MPI_ABI_Request*;
using MPI_Win = struct MPI_ABI_Win*;

struct MPI_Status {
  int MPI_SOURCE;
  int MPI_TAG;
  int MPI_ERROR;
  int of_library[5];
};

#define ABI_HANDLE(Kind, value) (reinterpret_cast<MPI_##Kind>(value))
#define ABI_CORRECTED(value, early) (::sidelane::mpi::has_early_abi() ? (early) : (value))

#define MPI_BOTTOM (static_cast<void*>(nullptr))
#define MPI_IN_PLACE (reinterpret_cast<void*>(1))
#define MPI_STATUS_IGNORE (static_cast<MPI_Status*>(nullptr))
#define MPI_STATUSES_IGNORE MPI_STATUS_IGNORE

#define MPI_COMM_NULL ABI_HANDLE(Comm, 0x100)
#define MPI_COMM_WORLD ABI_HANDLE(Comm, 0x101)
#define MPI_COMM_SELF ABI_HANDLE(Comm, 0x102)
#define MPI_FILE_NULL ABI_HANDLE(File, 0x118)
#define MPI_INFO_NULL ABI_HANDLE(Info, 0x130)
#define MPI_REQUEST_NULL ABI_HANDLE(Request, 0x180)
#define MPI_ERRORS_RETURN ABI_HANDLE(Errhandler, ABI_CORRECTED(0x143, 0x142))

#define MPI_OP_NULL ABI_HANDLE(Op, 0x20)
#define MPI_SUM ABI_HANDLE(Op, 0x21)
#define MPI_PROD ABI_HANDLE(Op, 0x24)
#define MPI_MIN ABI_HANDLE(Op, 0x22)
#define MPI_MAX ABI_HANDLE(Op, 0x23)
#define MPI_MINLOC ABI_HANDLE(Op, 0x38)
#define MPI_MAXLOC ABI_HANDLE(Op, 0x39)
#define MPI_LAND ABI_HANDLE(Op, 0x30)
#define MPI_LOR ABI_HANDLE(Op, 0x31)
#define MPI_LXOR ABI_HANDLE(Op, 0x32)
#define MPI_BAND ABI_HANDLE(Op, 0x28)
#define MPI_BOR ABI_HANDLE(Op, 0x29)
#define MPI_BXOR ABI_HANDLE(Op, 0x2a)

#define MPI_DATATYPE_NULL ABI_HANDLE(Datatype, 0x200)
#define MPI_BYTE ABI_HANDLE(Datatype, 0x247)
#define MPI_CHAR ABI_HANDLE(Datatype, 0x243)
#define MPI_C_BOOL ABI_HANDLE(Datatype, 0x238)
#define MPI_CXX_BOOL ABI_HANDLE(Datatype, 0x239)

// Integers.
#define MPI_SIGNED_CHAR ABI_HANDLE(Datatype, 0x244)
#define MPI_SHORT ABI_HANDLE(Datatype, 0x208)
#define MPI_INT ABI_HANDLE(Datatype, 0x209)
#define MPI_LONG ABI_HANDLE(Datatype, 0x20a)
#define MPI_LONG_LONG_INT ABI_HANDLE(Datatype, 0x20b)
#define MPI_UNSIGNED_CHAR ABI_HANDLE(Datatype, 0x245)
#define MPI_UNSIGNED_SHORT ABI_HANDLE(Datatype, 0x20c)
#define MPI_UNSIGNED ABI_HANDLE(Datatype, 0x20d)
#define MPI_UNSIGNED_LONG ABI_HANDLE(Datatype, 0x20e)
#define MPI_UNSIGNED_LONG_LONG ABI_HANDLE(Datatype, 0x20f)
#define MPI_INT8_T ABI_HANDLE(Datatype, 0x240)
#define MPI_INT16_T ABI_HANDLE(Datatype, 0x248)
#define MPI_INT32_T ABI_HANDLE(Datatype, 0x250)
#define MPI_INT64_T ABI_HANDLE(Datatype, 0x258)
#define MPI_UINT8_T ABI_HANDLE(Datatype, 0x241)
#define MPI_UINT16_T ABI_HANDLE(Datatype, 0x249)
#define MPI_UINT32_T ABI_HANDLE(Datatype, 0x251)
#define MPI_UINT64_T ABI_HANDLE(Datatype, 0x259)
#define MPI_AINT ABI_HANDLE(Datatype, 0x201)
#define MPI_COUNT ABI_HANDLE(Datatype, 0x202)
#define MPI_OFFSET ABI_HANDLE(Datatype, 0x203)

// Real and complex numbers.
#define MPI_FLOAT ABI_HANDLE(Datatype, 0x210)
#define MPI_DOUBLE ABI_HANDLE(Datatype, 0x214)
#define MPI_LONG_DOUBLE ABI_HANDLE(Datatype, 0x220)
#define MPI_C_FLOAT_COMPLEX ABI_HANDLE(Datatype, 0x212)
#define MPI_C_DOUBLE_COMPLEX ABI_HANDLE(Datatype, 0x216)
#define MPI_C_LONG_DOUBLE_COMPLEX ABI_HANDLE(Datatype, 0x224)
#define MPI_CXX_FLOAT_COMPLEX ABI_HANDLE(Datatype, 0x213)
#define MPI_CXX_DOUBLE_COMPLEX ABI_HANDLE(Datatype, 0x217)
#define MPI_CXX_LONG_DOUBLE_COMPLEX ABI_HANDLE(Datatype, 0x225)

// Pairs.
#define MPI_SHORT_INT ABI_HANDLE(Datatype, 0x22c)
#define MPI_2INT ABI_HANDLE(Datatype, 0x22b)
#define MPI_LONG_INT ABI_HANDLE(Datatype, 0x22a)
#define MPI_FLOAT_INT ABI_HANDLE(Datatype, 0x228)
#define MPI_DOUBLE_INT ABI_HANDLE(Datatype, 0x229)
#define MPI_LONG_DOUBLE_INT ABI_HANDLE(Datatype, 0x22d)
#define MPI_2INTEGER ABI_HANDLE(Datatype, 0x232)
#define MPI_2REAL ABI_HANDLE(Datatype, 0x230)
#define MPI_2DOUBLE_PRECISION ABI_HANDLE(Datatype, 0x231)

// Fortran's.
#define MPI_CHARACTER ABI_HANDLE(Datatype, ABI_CORRECTED(0x21e, 0x2c3))
#define MPI_LOGICAL ABI_HANDLE(Datatype, 0x218)
#define MPI_LOGICAL1 ABI_HANDLE(Datatype, 0x2c0)
#define MPI_LOGICAL2 ABI_HANDLE(Datatype, 0x2c8)
#define MPI_LOGICAL4 ABI_HANDLE(Datatype, 0x2d0)
#define MPI_LOGICAL8 ABI_HANDLE(Datatype, 0x2d8)
#define MPI_INTEGER ABI_HANDLE(Datatype, 0x219)
#define MPI_INTEGER1 ABI_HANDLE(Datatype, 0x2c1)
#define MPI_INTEGER2 ABI_HANDLE(Datatype, 0x2c9)
#define MPI_INTEGER4 ABI_HANDLE(Datatype, 0x2d1)
#define MPI_INTEGER8 ABI_HANDLE(Datatype, 0x2d9)
#define MPI_REAL ABI_HANDLE(Datatype, 0x21a)
#define MPI_DOUBLE_PRECISION ABI_HANDLE(Datatype, 0x21c)
#define MPI_REAL4 ABI_HANDLE(Datatype, 0x2d2)
#define MPI_REAL8 ABI_HANDLE(Datatype, 0x2da)
#define MPI_REAL16 ABI_HANDLE(Datatype, 0x2e2)
#define MPI_COMPLEX ABI_HANDLE(Datatype, 0x21b)
#define MPI_DOUBLE_COMPLEX ABI_HANDLE(Datatype, 0x21d)
#define MPI_COMPLEX8 ABI_HANDLE(Datatype, 0x2db)
#define MPI_COMPLEX16 ABI_HANDLE(Datatype, 0x2e3)
#define MPI_COMPLEX32 ABI_HANDLE(Datatype, 0x2eb)

inline constexpr int MPI_SUCCESS = 0, MPI_ERR_BUFFER = 1, MPI_ERR_COUNT = 2, MPI_ERR_TYPE = 3,
                     MPI_ERR_REQUEST = 7, MPI_ERR_ROOT = 8, MPI_ERR_OP = 10, MPI_ERR_TOPOLOGY = 11,
                     MPI_ERR_ARG = 13, MPI_ERR_OTHER = 16, MPI_ERR_PENDING = 18, MPI_ERR_IN_STATUS = 19,
                     MPI_ERR_NO_MEM = 39;
inline constexpr int MPI_ANY_SOURCE = -1, MPI_ANY_TAG = -2, MPI_PROC_NULL = -3, MPI_ROOT = -4,
                     MPI_UNDEFINED = -32766;
inline constexpr int MPI_THREAD_SINGLE = 0, MPI_THREAD_MULTIPLE = 4096;
inline constexpr int MPI_KEYVAL_INVALID = 0, MPI_MAX_PORT_NAME = 1024;
inline constexpr int MPI_CART = 211, MPI_GRAPH = 212, MPI_DIST_GRAPH = 213;
inline constexpr int MPI_ORDER_FORTRAN = 15, MPI_DISTRIBUTE_NONE = 16, MPI_DISTRIBUTE_CYCLIC = 18,
                     MPI_DISTRIBUTE_DFLT_DARG = 19;
inline constexpr int MPI_COMBINER_NAMED = 101, MPI_COMBINER_DUP = 102, MPI_COMBINER_CONTIGUOUS = 103,
                     MPI_COMBINER_VECTOR = 104, MPI_COMBINER_HVECTOR = 105, MPI_COMBINER_INDEXED = 106,
                     MPI_COMBINER_HINDEXED = 107, MPI_COMBINER_INDEXED_BLOCK = 108,
                     MPI_COMBINER_HINDEXED_BLOCK = 109, MPI_COMBINER_STRUCT = 110,
                     MPI_COMBINER_SUBARRAY = 111, MPI_COMBINER_DARRAY = 112, MPI_COMBINER_RESIZED = 116;
#define MPI_COMBINER_F90_REAL ABI_CORRECTED(113, 114)
#define MPI_COMBINER_F90_COMPLEX ABI_CORRECTED(114, 115)
#define MPI_COMBINER_F90_INTEGER ABI_CORRECTED(115, 113)
// NOLINTEND(readability-identifier-naming, *-c-arrays, performance-no-int-to-ptr)
