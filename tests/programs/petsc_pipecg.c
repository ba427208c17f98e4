/* Solves a 2-D Poisson problem by pipelined conjugate gradients, which overlap an MPI_Iallreduce with work.
 */
#include <petscksp.h>

enum { SIDE = 48, UNKNOWNS = SIDE * SIDE };

static Mat laplacian(void) {
  Mat matrix = NULL;
  PetscInt row = 0;
  PetscInt end = 0;
  MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, UNKNOWNS, UNKNOWNS, 5, NULL, 5, NULL, &matrix);
  for (MatGetOwnershipRange(matrix, &row, &end); row < end; ++row) {
    /* PETSc skips negative columns. */
    const PetscInt columns[] = {row, row - SIDE, row + SIDE < UNKNOWNS ? row + SIDE : -1,
                                row % SIDE > 0 ? row - 1 : -1, row % SIDE < SIDE - 1 ? row + 1 : -1};
    const PetscScalar values[] = {4, -1, -1, -1, -1};
    MatSetValues(matrix, 1, &row, 5, columns, values, INSERT_VALUES);
  }
  MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY);
  MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
  return matrix;
}

int main(int argc, char** argv) {
  if (PetscInitialize(&argc, &argv, NULL, NULL) != 0) return 1;
  PetscPushErrorHandler(PetscMPIAbortErrorHandler, NULL);
  Mat matrix = laplacian();
  Vec solution = NULL;
  Vec load = NULL;
  MatCreateVecs(matrix, &solution, &load);
  VecSet(solution, 1);
  MatMult(matrix, solution, load);

  KSP solver = NULL;
  KSPCreate(PETSC_COMM_WORLD, &solver);
  KSPSetOperators(solver, matrix, matrix);
  KSPSetType(solver, KSPPIPECG);
  KSPSetTolerances(solver, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT);
  KSPSolve(solver, load, solution);

  PetscInt iterations = 0;
  PetscReal error = 0;
  KSPGetIterationNumber(solver, &iterations);
  VecShift(solution, -1);
  VecNorm(solution, NORM_INFINITY, &error);
  PetscPrintf(PETSC_COMM_WORLD, "iterations: %d\n", (int)iterations);
  PetscFinalize();
  return error < 1e-5 ? 0 : 1;
}
