// The functions of MPI that the layer calls, for the standard ABI. Part of declarations.hpp.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
using MPI_Comm_copy_attr_function = int(MPI_Comm, int, void*, void*, void*, int*);
using MPI_Comm_delete_attr_function = int(MPI_Comm, int, void*, void*);
using MPI_Type_copy_attr_function = int(MPI_Datatype, int, void*, void*, void*, int*);
using MPI_Type_delete_attr_function = int(MPI_Datatype, int, void*, void*);
// NOLINTEND(readability-identifier-naming)

// The job.
DECLARE_MPI(MPI_Abort, (MPI_Comm, int))
DECLARE_MPI(MPI_Finalize, ())
DECLARE_MPI(MPI_Init_thread, (int*, char***, int, int*))
DECLARE_MPI(MPI_Initialized, (int*))
DECLARE_MPI(MPI_Query_thread, (int*))
DECLARE_MPI(MPI_Info_get_nkeys, (MPI_Info, int*))
DECLARE_MPI(MPI_Lookup_name, (const char*, MPI_Info, char*))
DECLARE_MPI(MPI_Publish_name, (const char*, MPI_Info, const char*))
DECLARE_MPI(MPI_Unpublish_name, (const char*, MPI_Info, const char*))

// Errors.
DECLARE_MPI(MPI_Comm_call_errhandler, (MPI_Comm, int))
DECLARE_MPI(MPI_Comm_get_errhandler, (MPI_Comm, MPI_Errhandler*))
DECLARE_MPI(MPI_Comm_set_errhandler, (MPI_Comm, MPI_Errhandler))
DECLARE_MPI(MPI_Errhandler_free, (MPI_Errhandler*))
DECLARE_MPI(MPI_File_get_errhandler, (MPI_File, MPI_Errhandler*))

// Communicators.
DECLARE_MPI(MPI_Comm_create_keyval,
            (MPI_Comm_copy_attr_function*, MPI_Comm_delete_attr_function*, int*, void*))
DECLARE_MPI(MPI_Comm_dup, (MPI_Comm, MPI_Comm*))
DECLARE_MPI(MPI_Comm_free, (MPI_Comm*))
DECLARE_MPI(MPI_Comm_free_keyval, (int*))
DECLARE_MPI(MPI_Comm_get_attr, (MPI_Comm, int, void*, int*))
DECLARE_MPI(MPI_Comm_get_parent, (MPI_Comm*))
DECLARE_MPI(MPI_Comm_group, (MPI_Comm, MPI_Group*))
DECLARE_MPI(MPI_Comm_rank, (MPI_Comm, int*))
DECLARE_MPI(MPI_Comm_remote_size, (MPI_Comm, int*))
DECLARE_MPI(MPI_Comm_set_attr, (MPI_Comm, int, void*))
DECLARE_MPI(MPI_Comm_size, (MPI_Comm, int*))
DECLARE_MPI(MPI_Comm_split, (MPI_Comm, int, int, MPI_Comm*))
DECLARE_MPI(MPI_Comm_test_inter, (MPI_Comm, int*))
DECLARE_MPI(MPI_Group_free, (MPI_Group*))
DECLARE_MPI(MPI_Group_translate_ranks, (MPI_Group, int, const int*, MPI_Group, int*))

// Topologies.
DECLARE_MPI(MPI_Cart_shift, (MPI_Comm, int, int, int*, int*))
DECLARE_MPI(MPI_Cartdim_get, (MPI_Comm, int*))
DECLARE_MPI(MPI_Dist_graph_neighbors, (MPI_Comm, int, int*, int*, int, int*, int*))
DECLARE_MPI(MPI_Dist_graph_neighbors_count, (MPI_Comm, int*, int*, int*))
DECLARE_MPI(MPI_Graph_neighbors, (MPI_Comm, int, int, int*))
DECLARE_MPI(MPI_Graph_neighbors_count, (MPI_Comm, int, int*))
DECLARE_MPI(MPI_Topo_test, (MPI_Comm, int*))

// Datatypes.
DECLARE_MPI(MPI_Pack, (const void*, int, MPI_Datatype, void*, int, int*, MPI_Comm))
DECLARE_MPI(MPI_Unpack, (const void*, int, int*, void*, int, MPI_Datatype, MPI_Comm))
DECLARE_MPI(MPI_Type_commit, (MPI_Datatype*))
DECLARE_MPI(MPI_Type_create_hindexed_block, (int, int, const MPI_Aint*, MPI_Datatype, MPI_Datatype*))
DECLARE_MPI(MPI_Type_create_keyval,
            (MPI_Type_copy_attr_function*, MPI_Type_delete_attr_function*, int*, void*))
DECLARE_MPI(MPI_Type_create_resized, (MPI_Datatype, MPI_Aint, MPI_Aint, MPI_Datatype*))
DECLARE_MPI(MPI_Type_free, (MPI_Datatype*))
DECLARE_MPI(MPI_Type_get_contents, (MPI_Datatype, int, int, int, int*, MPI_Aint*, MPI_Datatype*))
DECLARE_MPI(MPI_Type_get_envelope, (MPI_Datatype, int*, int*, int*, int*))
DECLARE_MPI(MPI_Type_get_extent_x, (MPI_Datatype, MPI_Count*, MPI_Count*))
DECLARE_MPI(MPI_Type_get_true_extent_x, (MPI_Datatype, MPI_Count*, MPI_Count*))
DECLARE_MPI(MPI_Type_set_attr, (MPI_Datatype, int, void*))
DECLARE_MPI(MPI_Type_size_x, (MPI_Datatype, MPI_Count*))

// Messages and collectives.
DECLARE_MPI(MPI_Iprobe, (int, int, MPI_Comm, int*, MPI_Status*))
DECLARE_MPI(MPI_Irecv, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*))
DECLARE_MPI(MPI_Isend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*))
DECLARE_MPI(MPI_Recv, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status*))
DECLARE_MPI(MPI_Send, (const void*, int, MPI_Datatype, int, int, MPI_Comm))
DECLARE_MPI(MPI_Sendrecv, (const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int,
                           MPI_Comm, MPI_Status*))
DECLARE_MPI(MPI_Allgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm))
DECLARE_MPI(MPI_Allreduce, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm))
DECLARE_MPI(MPI_Barrier, (MPI_Comm))
DECLARE_MPI(MPI_Bcast, (void*, int, MPI_Datatype, int, MPI_Comm))
DECLARE_MPI(MPI_Reduce_local, (const void*, void*, int, MPI_Datatype, MPI_Op))

// Requests and statuses.
DECLARE_MPI(MPI_Get_elements_x, (const MPI_Status*, MPI_Datatype, MPI_Count*))
DECLARE_MPI(MPI_Grequest_complete, (MPI_Request))
DECLARE_MPI(MPI_Grequest_start,
            (int (*)(void*, MPI_Status*), int (*)(void*), int (*)(void*, int), void*, MPI_Request*))
DECLARE_MPI(MPI_Request_free, (MPI_Request*))
DECLARE_MPI(MPI_Request_get_status, (MPI_Request, int*, MPI_Status*))
DECLARE_MPI(MPI_Start, (MPI_Request*))
DECLARE_MPI(MPI_Startall, (int, MPI_Request*))
DECLARE_MPI(MPI_Status_set_cancelled, (MPI_Status*, int))
DECLARE_MPI(MPI_Status_set_elements, (MPI_Status*, MPI_Datatype, int))
DECLARE_MPI(MPI_Test, (MPI_Request*, int*, MPI_Status*))
DECLARE_MPI(MPI_Testall, (int, MPI_Request*, int*, MPI_Status*))
DECLARE_MPI(MPI_Testany, (int, MPI_Request*, int*, int*, MPI_Status*))
DECLARE_MPI(MPI_Testsome, (int, MPI_Request*, int*, int*, MPI_Status*))
DECLARE_MPI(MPI_Wait, (MPI_Request*, MPI_Status*))
DECLARE_MPI(MPI_Waitall, (int, MPI_Request*, MPI_Status*))
